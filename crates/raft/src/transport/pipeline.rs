//! Sends appends to one follower without waiting for the replies to earlier ones.

#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::transport::wire::pb::{AppendReply, AppendRequest};

/// When this many appends are unanswered, new entries gather into the next one.
const IN_FLIGHT_MAX: usize = 16;

/// A follower that answers nothing for this long gets a new stream. Pings find a dead one sooner.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(10);

/// `call` takes the requests to the follower, which answers each of them, in order.
pub fn append<S, R, F>(
    requests: S,
    call: impl FnOnce(ReceiverStream<AppendRequest>) -> F + Send,
    depths: Histogram,
) -> impl Stream<Item = Result<AppendReply, Status>> + Send
where
    S: Stream<Item = AppendRequest> + Send + Unpin,
    R: Stream<Item = Result<AppendReply, Status>> + Send + Unpin,
    F: Future<Output = Result<R, Status>> + Send,
{
    stream::once(Pipeline::open(requests, call, depths))
        .map_ok(|pipeline| {
            stream::try_unfold(pipeline, async |pipeline| match pipeline {
                Some(mut open) => Ok(open.next_reply().await?.map(|reply| (reply, Some(open)))),
                None => Ok(None),
            })
        })
        .try_flatten()
}

/// It polls `requests` itself, since tonic would take all that there are, however many are unanswered.
struct Pipeline<S, R> {
    requests: S,
    /// `None` once `requests` has ended.
    outgoing: Option<mpsc::Sender<AppendRequest>>,
    replies: R,
    /// The number of requests that have been taken and not yet answered.
    in_flight: usize,
    depths: Histogram,
    progress_by: Instant,
}

impl<S, R> Pipeline<S, R>
where
    S: Stream<Item = AppendRequest> + Unpin,
    R: Stream<Item = Result<AppendReply, Status>> + Unpin,
{
    async fn open<F: Future<Output = Result<R, Status>>>(
        mut requests: S,
        call: impl FnOnce(ReceiverStream<AppendRequest>) -> F,
        depths: Histogram,
    ) -> Result<Option<Self>, Status> {
        // openraft pauses after a failure within `requests`, so this comes before any dialling.
        let Some(first) = requests.next().await else {
            return Ok(None);
        };
        let (outgoing, queued) = mpsc::channel(IN_FLIGHT_MAX);
        outgoing.try_send(first).expect("a new channel is open and empty");
        let replies = timeout(PROGRESS_TIMEOUT, call(queued.into())).await.map_err(|_| stalled())??;
        Ok(Some(Self {
            requests,
            outgoing: Some(outgoing),
            replies,
            in_flight: 1,
            depths,
            progress_by: Instant::now() + PROGRESS_TIMEOUT,
        }))
    }

    async fn next_reply(&mut self) -> Result<Option<AppendReply>, Status> {
        while self.outgoing.is_some() || self.in_flight > 0 {
            let may_send = self.outgoing.is_some() && self.in_flight < IN_FLIGHT_MAX;
            tokio::select! {
                request = self.requests.next(), if may_send => match request {
                    Some(request) => self.send(request),
                    None => self.outgoing = None,
                },
                reply = self.replies.try_next() => {
                    let reply = reply?.ok_or_else(|| Status::unavailable("the follower ended the stream"))?;
                    self.in_flight = self.in_flight.saturating_sub(1);
                    self.progress_by = Instant::now() + PROGRESS_TIMEOUT;
                    return Ok(Some(reply));
                }
                () = sleep_until(self.progress_by), if self.in_flight > 0 => return Err(stalled()),
            }
        }
        Ok(None)
    }

    fn send(&mut self, request: AppendRequest) {
        if self.in_flight == 0 {
            self.progress_by = Instant::now() + PROGRESS_TIMEOUT;
        }
        self.in_flight += 1;
        self.depths.observe(self.in_flight as f64);
        // If it fails the call is over, and the replies will say why.
        self.outgoing = self.outgoing.take().filter(|outgoing| outgoing.try_send(request).is_ok());
    }
}

fn stalled() -> Status {
    Status::deadline_exceeded("the follower stopped answering appends")
}
