//! Sends appends to one follower without waiting for the replies to earlier ones.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{Stream, StreamExt, stream};
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use crate::transport::stream::APPENDS_IN_FLIGHT_MAX;
use crate::transport::stream::leader::LeaderEnd;
use crate::transport::wire::pb::{AppendReply, AppendRequest};

/// A follower that answers nothing for this long gets a new stream. Pings find a dead one sooner.
pub const PROGRESS_TIMEOUT: Duration = Duration::from_secs(10);
/// A follower that waits for no commit hears of it with the next entries, or after this long.
const COMMIT_DELAY: Duration = Duration::from_millis(5);

/// Returns the follower's replies. openraft matches them by log id, so an append that is left out needs none.
pub fn append(
    requests: impl Stream<Item = AppendRequest> + Send + Unpin,
    follower: Arc<LeaderEnd>,
    depths: Histogram,
) -> impl Stream<Item = Result<AppendReply, Status>> + Send {
    let pipeline = Pipeline {
        requests: Some(requests),
        awaited_entries: follower.awaited_entries(),
        announced_entries: None,
        deferred: None,
        unanswered: VecDeque::new(),
        progress_by: Instant::now(),
        follower,
        depths,
    };
    stream::try_unfold(pipeline, async |mut pipeline| {
        Ok(pipeline.next_reply().await?.map(|reply| (reply, pipeline)))
    })
}

struct Pipeline<S> {
    /// `None` once they have ended.
    requests: Option<S>,
    follower: Arc<LeaderEnd>,
    awaited_entries: watch::Receiver<u64>,
    /// The last append has said that this many entries are committed. `None` before the first.
    announced_entries: Option<u64>,
    /// An append that only announces a commit, and when it is due.
    deferred: Option<(AppendRequest, Instant)>,
    unanswered: VecDeque<oneshot::Receiver<AppendReply>>,
    progress_by: Instant,
    depths: Histogram,
}

impl<S: Stream<Item = AppendRequest> + Unpin> Pipeline<S> {
    async fn next_reply(&mut self) -> Result<Option<AppendReply>, Status> {
        while self.requests.is_some() || !self.unanswered.is_empty() {
            let (may_send, is_waiting) =
                (self.unanswered.len() < APPENDS_IN_FLIGHT_MAX, !self.unanswered.is_empty());
            let (announced, due) = (self.announced_entries, self.deferred.as_ref().map(|(_, due)| *due));
            let is_awaited =
                async { self.awaited_entries.wait_for(|awaited| Some(*awaited) > announced).await.is_ok() };
            tokio::select! {
                biased;
                Some(reply) = OptionFuture::from(self.unanswered.front_mut()) => {
                    self.unanswered.pop_front();
                    self.progress_by = Instant::now() + PROGRESS_TIMEOUT;
                    return reply.map(Some).map_err(|_| closed());
                }
                Some(request) = OptionFuture::from(self.requests.as_mut().map(S::next)), if may_send => self.take(request),
                true = is_awaited, if may_send && due.is_some() => self.send_deferred(),
                Some(()) = OptionFuture::from(due.map(sleep_until)), if may_send => self.send_deferred(),
                () = self.follower.closed() => return Err(closed()),
                () = sleep_until(self.progress_by), if is_waiting => {
                    self.follower.close();
                    return Err(Status::deadline_exceeded("the follower stopped answering appends"));
                }
            }
        }
        Ok(None)
    }

    fn take(&mut self, request: Option<AppendRequest>) {
        match request {
            Some(request) if request.entries.is_empty() && self.announced_entries.is_some() => {
                let due = self.deferred.take().map_or_else(|| Instant::now() + COMMIT_DELAY, |(_, due)| due);
                self.deferred = Some((request, due));
            }
            Some(request) => self.send(request),
            None => {
                self.requests = None;
                self.send_deferred();
            }
        }
    }

    fn send_deferred(&mut self) {
        if let Some((request, _)) = self.deferred.take() {
            self.send(request);
        }
    }

    fn send(&mut self, request: AppendRequest) {
        if self.unanswered.is_empty() {
            self.progress_by = Instant::now() + PROGRESS_TIMEOUT;
        }
        self.deferred = None;
        self.announced_entries = Some(request.committed.map_or(0, |id| id.index + 1));
        self.unanswered.push_back(self.follower.append(request));
        self.depths.observe(self.unanswered.len() as f64);
    }
}

fn closed() -> Status {
    Status::unavailable("the stream to the follower has ended")
}
