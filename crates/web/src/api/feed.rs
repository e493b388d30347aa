//! The change feed, as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use base::{blocking, json};
use bytes::Bytes;
use client::types::{Failure, Progress};
use futures::StreamExt;
use model::Revision;
use model::config::{Content, KeyPattern, Release};
use serde::{Deserialize, Serialize};
use service::{Feed, FeedFilter, FeedStart};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_stream::wrappers::ReceiverStream;
use utoipa::IntoParams;

use super::call::{Call, cost};
use super::problem::Problem;

/// Keeps proxies from closing a quiet feed, and its reader's cursor from growing too old to resume.
const PROGRESS_PAUSE: Duration = Duration::from_secs(4);

/// A reader gets this long for a page, and some more for each piece. Then it is dropped, so that it
/// cannot keep the page in memory.
const TAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PIECE_TIMEOUT: Duration = Duration::from_millis(250);
const PIECE_BYTES: usize = 64 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wish {
    /// In these three, `*` stands for any text. One that is left out matches all.
    namespace: Option<String>,
    group: Option<String>,
    data_id: Option<String>,
    /// What the data ids begin with, in place of `data_id`.
    prefix: Option<String>,
    /// Whether each publish comes with its content.
    #[serde(default)]
    content: bool,
    /// Go on after this revision. By default the feed begins now.
    after: Option<u64>,
    /// Begin with the oldest revision from which all changes are kept, in place of `after`.
    #[serde(default)]
    from_oldest: bool,
    /// If false, the feed ends once it has reached the present.
    #[serde(default = "client::types::yes")]
    #[param(default = true)]
    follow: bool,
}

/// Follow the changes
///
/// The event `release` has a Release with all changes of one revision that match and that the caller may
/// read. `progress` has a Progress, and comes first and after some seconds of quiet. `end` has one too,
/// and closes a feed that does not follow. `failure` has a Failure, and closes any.
///
/// The id of each event is a revision. Any node goes on after it, with no gap and no repeat, or answers
/// 410 if it is no longer kept.
#[utoipa::path(
    get,
    path = "/feed",
    params(Wish, ("Last-Event-ID" = Option<u64>, Header, description = "Takes the place of `after` and `from_oldest`")),
    responses((status = OK, description = "Server-sent events", content_type = "text/event-stream")),
)]
pub async fn follow_feed(headers: HeaderMap, call: Call<Wish>) -> Result<Response, Problem> {
    let Wish { namespace, group, data_id, prefix, content, after, from_oldest, follow } = call.parameters;
    if after.is_some() && from_oldest {
        return Err(Problem::bad_request("give either after or from_oldest"));
    }
    if data_id.is_some() && prefix.is_some() {
        return Err(Problem::bad_request("give either data_id or prefix"));
    }
    let keys = KeyPattern::parse([namespace, group, data_id.or(prefix.map(|prefix| prefix + "*"))])?;
    let last_id = headers.get("last-event-id").map(|id| {
        let number = id.to_str().ok().and_then(|id| id.parse().ok());
        number.ok_or_else(|| Problem::bad_request("Last-Event-ID must be a revision"))
    });
    let start = match last_id.transpose()?.or(after) {
        Some(revision) => FeedStart::After(Revision(revision)),
        None if from_oldest => FeedStart::Oldest,
        None => FeedStart::Now,
    };
    let feed =
        call.services.feeds.open(&call.caller, FeedFilter { keys, with_content: content }, start).await?;

    let (out, pieces) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            _ = relay(feed, follow, &out) => {}
            () = out.closed() => {}
        }
    });
    // The last is for nginx, which would hold events back.
    let headers =
        [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(ReceiverStream::new(pieces).map(Ok::<_, Infallible>))).into_response())
}

/// Returns `None` if the reader is gone or too slow. Readers drop an event that is cut short.
async fn relay(mut feed: Feed, follows: bool, out: &mpsc::Sender<Bytes>) -> Option<()> {
    let progress = |name, feed: &Feed| event(name, feed.cursor(), &Progress { revision: feed.cursor().0 });
    send(out, &progress("progress", &feed)).await?;
    let mut last_sent = Instant::now();
    while follows || !feed.has_caught_up() {
        let mut page = match feed.next_page().await {
            Ok(page) => page,
            Err(error) => {
                return send(out, &event("failure", feed.cursor(), &Failure::from(Problem::from(error))))
                    .await;
            }
        };
        let events = match std::mem::take(&mut page.releases) {
            releases if !releases.is_empty() => page.run(encode(releases)).await,
            _ if last_sent.elapsed() >= PROGRESS_PAUSE => progress("progress", &feed),
            _ => continue,
        };
        send(out, &events).await?;
        last_sent = Instant::now();
    }
    send(out, &progress("end", &feed)).await
}

async fn encode(releases: Vec<Release>) -> Vec<Vec<u8>> {
    let changes = || releases.iter().flat_map(|release| &release.changes);
    let bytes = changes().filter_map(|one| one.content.as_ref()).map(Content::bytes).sum();
    blocking::sized(cost(changes().count(), bytes), move || {
        releases
            .into_iter()
            .flat_map(|release| event("release", release.revision, &client::types::Release::from(release)))
            .collect()
    })
    .await
}

/// JSON has no line ends, so the data is one line. The parts stay apart, as joining would copy it.
fn event(name: &str, id: Revision, data: &impl Serialize) -> Vec<Vec<u8>> {
    vec![format!("event: {name}\nid: {id}\ndata: ").into(), json::to_vec(data), "\n\n".into()]
}

async fn send(out: &mpsc::Sender<Bytes>, parts: &[Vec<u8>]) -> Option<()> {
    let (mut deadline, mut piece) = (Instant::now() + TAKE_TIMEOUT, Vec::new());
    for (index, part) in parts.iter().enumerate() {
        for chunk in part.chunks(PIECE_BYTES) {
            piece.extend_from_slice(chunk);
            if piece.len() >= PIECE_BYTES || index + 1 == parts.len() {
                timeout_at(deadline, out.send(std::mem::take(&mut piece).into())).await.ok()?.ok()?;
                deadline += PIECE_TIMEOUT;
            }
        }
    }
    Some(())
}
