//! Decodes the feed's server-sent events, and marks those that violate the protocol as malformed.

use anyhow::{Context, Result, bail, ensure};
use futures::future::ready;
use futures::{Stream, StreamExt};
use itertools::Itertools;
use promises::feed::{Change, Event};
use promises::release::Revision;
use reqwest::Response;
use serde::Deserialize;
use sse_stream::{Sse, SseByteStream};

use super::api::{part_of, value_of};

#[derive(Deserialize)]
struct Data {
    revision: Option<Revision>,
    code: Option<String>,
    #[serde(default)]
    changes: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    key: String,
    previous: Option<Revision>,
    removed: bool,
    md5: Option<String>,
    content: Option<String>,
}

/// The stream ends with the connection, and drops an event that was only partly received.
pub fn events(response: Response) -> impl Stream<Item = Event> + Unpin {
    SseByteStream::new(response.bytes_stream())
        .take_while(|block| ready(!matches!(block, Err(sse_stream::Error::Body(_)))))
        .map(|block| parse(&block?))
        .map(|event| event.unwrap_or_else(|error| Event::Malformed(error.to_string())))
}

fn parse(block: &Sse) -> Result<Event> {
    let id = Revision(block.id.as_ref().context("an event has no id")?.parse()?);
    let data = block.data.as_ref().context("an event has no data")?;
    let Data { revision, code, changes } = serde_json::from_str(data)?;
    Ok(match block.event.as_deref().context("an event has no name")? {
        "release" if revision == Some(id) => {
            Event::Release(id, changes.into_iter().map(change).try_collect()?)
        }
        "progress" if revision == Some(id) => Event::Progress(id),
        "failure" if code.as_deref() == Some("unavailable") => Event::Failure(id),
        name => bail!("the event {name} at {id} has the data {data:.300}"),
    })
}

fn change(Entry { key, previous, removed, md5, content }: Entry) -> Result<Change> {
    let value = content.map(|content| value_of(&content, &md5.unwrap_or_default())).transpose()?;
    ensure!(removed == value.is_none(), "{key} must be either removed or given content");
    Ok(Change { part: part_of(&key)?, value, previous })
}
