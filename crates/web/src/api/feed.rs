//! The change feed, as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use base::{blocking, json};
use bytes::Bytes;
use client::types::{Failure, FeedProgress};
use futures::StreamExt;
use model::Revision;
use model::config::{Content, KeyPattern, Release};
use serde::{Deserialize, Serialize};
use service::{Feed, FeedFilter, FeedStart};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_stream::wrappers::ReceiverStream;
use utoipa::IntoParams;

use super::error::ApiError;
use super::extract::{Call, estimated_bytes};

/// How often an idle feed sends `progress`. This keeps proxies from closing the connection, and keeps the
/// client's cursor recent enough to resume from.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(4);

/// A client gets this long to receive a page, plus `CHUNK_TIMEOUT` for each chunk. A slower client is
/// disconnected, so that it cannot hold the page in memory.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const CHUNK_TIMEOUT: Duration = Duration::from_millis(250);
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FeedQuery {
    /// A pattern in which `*` matches any text, as in `group` and `data_id`. An omitted pattern matches all.
    namespace: Option<String>,
    group: Option<String>,
    data_id: Option<String>,
    /// Match the data ids that begin with this text. Cannot be combined with `data_id`.
    prefix: Option<String>,
    /// Whether to include the content of each publish.
    #[serde(default)]
    content: bool,
    /// Resume after this revision. By default the feed starts at the current revision.
    after: Option<u64>,
    /// Start at the oldest revision from which all changes are retained. Cannot be combined with `after`.
    #[serde(default)]
    from_oldest: bool,
    /// If false, the feed ends once it has caught up.
    #[serde(default = "client::types::yes")]
    #[param(default = true)]
    follow: bool,
}

/// Follow the change feed
///
/// A `release` event holds a Release with all changes of one revision that match and that the caller may
/// read. A `progress` event holds a FeedProgress, and is sent first and whenever the feed has been idle for a few
/// seconds. An `end` event also holds a FeedProgress, and closes a feed with `follow=false`. A `failure` event
/// holds a Failure, and closes the feed.
///
/// The id of each event is a revision. Any node can resume after it without gaps or duplicates, or answers
/// 410 if that revision has been compacted.
#[utoipa::path(
    get,
    path = "/feed",
    params(FeedQuery, ("Last-Event-ID" = Option<u64>, Header, description = "Overrides `after` and `from_oldest`")),
    responses((status = OK, description = "Server-sent events", content_type = "text/event-stream")),
)]
pub async fn follow_feed(headers: HeaderMap, call: Call<FeedQuery>) -> Result<Response, ApiError> {
    let FeedQuery { namespace, group, data_id, prefix, content, after, from_oldest, follow } =
        call.parameters;
    if after.is_some() && from_oldest {
        return Err(ApiError::bad_request("give either after or from_oldest"));
    }
    if data_id.is_some() && prefix.is_some() {
        return Err(ApiError::bad_request("give either data_id or prefix"));
    }
    let keys = KeyPattern::parse([namespace, group, data_id.or(prefix.map(|prefix| prefix + "*"))])?;
    let last_id = headers.get("last-event-id").map(|id| {
        let number = id.to_str().ok().and_then(|id| id.parse().ok());
        number.ok_or_else(|| ApiError::bad_request("Last-Event-ID must be a revision"))
    });
    let start = match last_id.transpose()?.or(after) {
        Some(revision) => FeedStart::After(Revision(revision)),
        None if from_oldest => FeedStart::Oldest,
        None => FeedStart::Now,
    };
    let feed =
        call.services.feeds.open(&call.caller, FeedFilter { keys, with_content: content }, start).await?;

    let (out, chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            _ = relay(feed, follow, &out) => {}
            () = out.closed() => {}
        }
    });
    // Without `x-accel-buffering`, nginx would buffer the events.
    let headers =
        [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(ReceiverStream::new(chunks).map(Ok::<_, Infallible>))).into_response())
}

/// Sends the feed's events. Returns `None` if the client has disconnected or is too slow. That may truncate
/// an event, which SSE clients discard.
async fn relay(mut feed: Feed, follows: bool, out: &mpsc::Sender<Bytes>) -> Option<()> {
    let progress =
        |name, feed: &Feed| event(name, feed.cursor(), &FeedProgress { revision: feed.cursor().0 });
    send(out, &progress("progress", &feed)).await?;
    let mut last_sent = Instant::now();
    while follows || !feed.has_caught_up() {
        let mut page = match feed.next_page().await {
            Ok(page) => page,
            Err(error) => {
                return send(out, &event("failure", feed.cursor(), &Failure::from(ApiError::from(error))))
                    .await;
            }
        };
        let events = match std::mem::take(&mut page.releases) {
            releases if !releases.is_empty() => page.run(encode(releases)).await,
            _ if last_sent.elapsed() >= PROGRESS_INTERVAL => progress("progress", &feed),
            _ => continue,
        };
        send(out, &events).await?;
        last_sent = Instant::now();
    }
    send(out, &progress("end", &feed)).await
}

async fn encode(releases: Vec<Release>) -> Vec<Vec<u8>> {
    let changes = || releases.iter().flat_map(|release| &release.changes);
    let bytes = changes().filter_map(|change| change.content.as_ref()).map(Content::bytes).sum();
    blocking::sized(estimated_bytes(changes().count(), bytes), move || {
        releases
            .into_iter()
            .flat_map(|release| event("release", release.revision, &client::types::Release::from(release)))
            .collect()
    })
    .await
}

/// Encodes one event. Compact JSON has no line breaks, so one `data` line is enough. The parts are not
/// joined, to avoid copying the data.
fn event(name: &str, id: Revision, data: &impl Serialize) -> Vec<Vec<u8>> {
    vec![format!("event: {name}\nid: {id}\ndata: ").into(), json::to_vec(data), "\n\n".into()]
}

async fn send(out: &mpsc::Sender<Bytes>, parts: &[Vec<u8>]) -> Option<()> {
    let (mut deadline, mut buffer) = (Instant::now() + SEND_TIMEOUT, Vec::new());
    for (index, part) in parts.iter().enumerate() {
        for chunk in part.chunks(CHUNK_BYTES) {
            buffer.extend_from_slice(chunk);
            if buffer.len() >= CHUNK_BYTES || index + 1 == parts.len() {
                timeout_at(deadline, out.send(std::mem::take(&mut buffer).into())).await.ok()?.ok()?;
                deadline += CHUNK_TIMEOUT;
            }
        }
    }
    Some(())
}
