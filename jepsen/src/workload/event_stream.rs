//! Takes the feed's server-sent events apart.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use reqwest::Response;
use serde::Deserialize;

use super::api::{part_of, value_of};
use crate::feed::{Change, Event};
use crate::release::Revision;

pub struct EventStream {
    response: Response,
    unread: Vec<u8>,
    /// No event ends in so many bytes of `unread`.
    searched: usize,
}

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

impl EventStream {
    pub fn new(response: Response) -> Self {
        Self { response, unread: Vec::new(), searched: 0 }
    }

    /// `None` once the connection has ended. An event that is cut short is dropped.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(offset) = self.unread[self.searched..].windows(2).position(|pair| pair == b"\n\n") {
                let rest = self.unread.split_off(std::mem::take(&mut self.searched) + offset + 2);
                let event = parse(&std::mem::replace(&mut self.unread, rest));
                return Some(event.unwrap_or_else(|error| Event::Malformed(error.to_string())));
            }
            self.searched = self.unread.len().saturating_sub(1);
            self.unread.extend_from_slice(&self.response.chunk().await.ok()??);
        }
    }
}

fn parse(event: &[u8]) -> Result<Event> {
    let text = str::from_utf8(event)?;
    let field = |name: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.with_context(|| format!("an event has no {name}"))
    };
    let id = Revision(field("id")?.parse()?);
    let Data { revision, code, changes } = serde_json::from_str(field("data")?)?;
    Ok(match field("event")? {
        "release" if revision == Some(id) => {
            Event::Release(id, changes.into_iter().map(change).try_collect()?)
        }
        "progress" if revision == Some(id) => Event::Progress(id),
        "failure" if code.as_deref() == Some("unavailable") => Event::Failure(id),
        _ => bail!("the event {text:.300?}"),
    })
}

fn change(Entry { key, previous, removed, md5, content }: Entry) -> Result<Change> {
    let value = content.map(|content| value_of(&content, &md5.unwrap_or_default())).transpose()?;
    ensure!(removed == value.is_none(), "{key} must be either removed or given content");
    Ok(Change { part: part_of(&key)?, value, previous })
}
