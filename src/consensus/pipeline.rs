//! Sends appends to one follower without waiting for the replies to earlier ones.

use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::links::{Lane, Link};
use super::wire::pb::{AppendReply, AppendRequest};
use crate::metrics::METRICS;

/// When this many appends are unanswered, new entries gather into the next one.
const IN_FLIGHT_MAX: usize = 16;

/// A follower that answers nothing for this long gets a new stream. Pings find a dead one sooner.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(10);

pub fn append<S>(link: &Link, requests: S) -> impl Stream<Item = Result<AppendReply, Status>> + Send
where
    S: Stream<Item = AppendRequest> + Send + Unpin + 'static,
{
    stream::once(Pipeline::open(link, requests))
        .map_ok(|pipeline| {
            stream::try_unfold(pipeline, async |pipeline| match pipeline {
                Some(mut open) => Ok(open.next_reply().await?.map(|reply| (reply, Some(open)))),
                None => Ok(None),
            })
        })
        .try_flatten()
}

/// It polls `requests` itself rather than hand them to tonic, which may keep a request stream long
/// after the call: openraft's holds a lock that the next one needs.
struct Pipeline<S> {
    requests: S,
    /// `None` once `requests` has ended.
    outgoing: Option<mpsc::Sender<AppendRequest>>,
    replies: Streaming<AppendReply>,
    in_flight: usize,
    progress_by: Instant,
}

impl<S: Stream<Item = AppendRequest> + Unpin> Pipeline<S> {
    async fn open(link: &Link, mut requests: S) -> Result<Option<Self>, Status> {
        // openraft pauses after a failure within `requests`, so this comes before any dialling.
        let Some(first) = requests.next().await else {
            return Ok(None);
        };
        let (outgoing, queued) = mpsc::channel(IN_FLIGHT_MAX);
        let body = stream::iter([first]).chain(ReceiverStream::new(queued));
        let call = link.call(Lane::Replication, body, async |mut peer, request| peer.append(request).await);
        let replies = timeout(PROGRESS_TIMEOUT, call).await.map_err(|_| stalled())??;
        Ok(Some(Self {
            requests,
            outgoing: Some(outgoing),
            replies,
            in_flight: 1,
            progress_by: Instant::now() + PROGRESS_TIMEOUT,
        }))
    }

    async fn next_reply(&mut self) -> Result<Option<AppendReply>, Status> {
        while self.outgoing.is_some() || self.in_flight > 0 {
            let may_send = self.outgoing.is_some() && self.in_flight < IN_FLIGHT_MAX;
            tokio::select! {
                request = self.requests.next(), if may_send => self.send(request),
                reply = self.replies.message() => {
                    self.in_flight = self.in_flight.saturating_sub(1);
                    self.progress_by = Instant::now() + PROGRESS_TIMEOUT;
                    return reply?.ok_or_else(|| Status::unavailable("the follower ended the stream")).map(Some);
                }
                () = sleep_until(self.progress_by), if self.in_flight > 0 => return Err(stalled()),
            }
        }
        Ok(None)
    }

    fn send(&mut self, request: Option<AppendRequest>) {
        let sent =
            self.outgoing.as_ref().zip(request).is_some_and(|(outgoing, r)| outgoing.try_send(r).is_ok());
        if !sent {
            // Either no request is left, or the call is over and the replies will say why.
            self.outgoing = None;
            return;
        }
        if self.in_flight == 0 {
            self.progress_by = Instant::now() + PROGRESS_TIMEOUT;
        }
        self.in_flight += 1;
        METRICS.appends_in_flight.observe(self.in_flight as f64);
    }
}

fn stalled() -> Status {
    Status::deadline_exceeded("the follower stopped answering appends")
}
