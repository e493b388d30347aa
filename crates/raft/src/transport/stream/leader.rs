//! The leader's end of the stream.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::transport::pool::{ConnectionClass, PeerClient};
use crate::transport::wire::pb;
use crate::transport::wire::pb::{follower_message, leader_message};

/// This leaves room for a refusal of each proposal that the follower may have in flight.
const OUTGOING_MAX: usize = 8192;

pub type Incoming = BoxStream<'static, Result<pb::FollowerMessage, Status>>;

/// What a follower asks of its leader.
pub enum FollowerCall {
    Propose(pb::ForwardedProposal),
    ReadIndex(pb::RoundRequest),
}

pub type FollowerCalls = mpsc::Sender<(Arc<LeaderEnd>, FollowerCall)>;

/// It stays open until it is closed, or the follower goes.
pub struct LeaderEnd {
    outgoing: mpsc::Sender<leader_message::Kind>,
    unanswered: Mutex<VecDeque<oneshot::Sender<pb::AppendReply>>>,
    /// The follower waits to hear that this many entries are committed.
    awaited_entries: watch::Sender<u64>,
    closing: CancellationToken,
}

impl LeaderEnd {
    pub async fn open(peer: &PeerClient, calls: FollowerCalls) -> Result<Arc<Self>, Status> {
        let (end, outgoing) = Self::new();
        let messages = outgoing.map(|kind| pb::LeaderMessage { kind: Some(kind) });
        match peer
            .call(ConnectionClass::Replication, messages, async |mut stub, r| stub.replicate(r).await)
            .await
        {
            Ok(incoming) => Ok(end.receive(incoming.boxed(), calls)),
            Err(status) if status.code() == Code::Unimplemented => Self::open_for_appends(peer, calls).await,
            Err(status) => Err(status),
        }
    }

    /// A follower of release 0.1.0 takes only appends on a stream, and never says which commit it waits for.
    async fn open_for_appends(peer: &PeerClient, calls: FollowerCalls) -> Result<Arc<Self>, Status> {
        let (end, outgoing) = Self::new();
        end.awaited_entries.send_replace(u64::MAX);
        let appends = tokio_stream::StreamExt::filter_map(outgoing, |kind| match kind {
            leader_message::Kind::Append(append) => Some(append),
            _ => None,
        });
        let replies =
            peer.call(ConnectionClass::Replication, appends, async |mut stub, r| stub.append(r).await);
        let wrap = |reply| pb::FollowerMessage { kind: Some(follower_message::Kind::Append(reply)) };
        Ok(end.receive(replies.await?.map_ok(wrap).boxed(), calls))
    }

    /// Also returns the messages that it sends.
    pub fn new() -> (Self, impl Stream<Item = leader_message::Kind> + use<>) {
        let ((outgoing, queued), closing) = (mpsc::channel(OUTGOING_MAX), CancellationToken::new());
        let queued = ReceiverStream::new(queued).take_until(closing.clone().cancelled_owned());
        (
            Self { outgoing, unanswered: Mutex::default(), awaited_entries: watch::Sender::new(0), closing },
            queued,
        )
    }

    /// Starts the task that takes the follower's messages.
    pub fn receive(self, incoming: Incoming, calls: FollowerCalls) -> Arc<Self> {
        let end = Arc::new(self);
        let this = end.clone();
        tokio::spawn(async move {
            this.closing.run_until_cancelled(this.dispatch(incoming, calls)).await;
            this.close();
        });
        end
    }

    /// The reply never comes if the stream is closed.
    pub fn append(&self, request: pb::AppendRequest) -> oneshot::Receiver<pb::AppendReply> {
        let (reply, replied) = oneshot::channel();
        self.unanswered.lock().push_back(reply);
        self.send(leader_message::Kind::Append(request));
        replied
    }

    pub fn answer_round(&self, reply: pb::RoundReply) {
        reply.read_index.inspect(|id| self.announce_commit(id.index));
        self.send(leader_message::Kind::ReadIndex(reply));
    }

    pub fn refuse_proposal(&self, id: pb::ProposalId) {
        self.send(leader_message::Kind::NotAppended(id));
    }

    /// Has the follower told without delay that the entry at `index` is committed.
    pub fn announce_commit(&self, index: u64) {
        self.awaited_entries.send_if_modified(|awaited| {
            let is_new = index >= *awaited;
            *awaited = index.saturating_add(1).max(*awaited);
            is_new
        });
    }

    pub fn awaited_entries(&self) -> watch::Receiver<u64> {
        self.awaited_entries.subscribe()
    }

    pub fn close(&self) {
        self.closing.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.closing.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closing.cancelled().await;
    }

    /// Replies are matched with appends by their order, so no message may follow one that was dropped.
    fn send(&self, message: leader_message::Kind) {
        if self.is_closed() || self.outgoing.try_send(message).is_err() {
            self.close();
        }
    }

    async fn dispatch(self: &Arc<Self>, mut incoming: Incoming, calls: FollowerCalls) -> Option<()> {
        loop {
            let call = match incoming.next().await?.ok()?.kind? {
                follower_message::Kind::Append(reply) => {
                    self.unanswered.lock().pop_front()?.send(reply).ok();
                    continue;
                }
                follower_message::Kind::Proposal(proposal) => FollowerCall::Propose(proposal),
                follower_message::Kind::ReadIndex(request) => FollowerCall::ReadIndex(request),
            };
            calls.send((self.clone(), call)).await.ok()?;
        }
    }
}
