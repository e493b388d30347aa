//! The follower's end of the stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::FuturesOrdered;
use futures::{Stream, StreamExt};
use openraft::EntryPayload;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::AppendEntriesRequest;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use crate::local::node::LocalNode;
use crate::proposal::RequestId;
use crate::raft_core::RaftCore;
use crate::transport::stream::APPENDS_IN_FLIGHT_MAX;
use crate::transport::wire::pb::{follower_message, leader_message};
use crate::transport::wire::{pb, required};
use crate::types::{NodeId, Types};

/// Further proposals wait with their callers, who can still give up.
const OUTGOING_MAX: usize = 64;
/// After a rejection, a leader begins anew while its earlier appends are still unanswered.
const APPENDS_MAX: usize = 2 * APPENDS_IN_FLIGHT_MAX;

/// The open streams, by the node that has opened each.
pub struct FollowerEnds {
    local: Arc<LocalNode>,
    core: RaftCore,
    by_leader: Mutex<BTreeMap<NodeId, Arc<FollowerEnd>>>,
}

pub struct FollowerEnd {
    outgoing: mpsc::Sender<follower_message::Kind>,
    round: Mutex<Round>,
}

/// Rounds run one at a time, so only the last one can have a caller that waits.
#[derive(Default)]
struct Round {
    number: u64,
    reply: Option<oneshot::Sender<Option<pb::LogId>>>,
}

impl FollowerEnds {
    pub fn new(local: Arc<LocalNode>, core: RaftCore) -> Self {
        Self { local, core, by_leader: Mutex::default() }
    }

    /// A fenced node has no stream, as it may make no calls.
    pub fn get(&self, leader: NodeId) -> Option<Arc<FollowerEnd>> {
        self.by_leader.lock().get(&leader).cloned().filter(|_| !self.local.copy_guard.is_fenced())
    }

    /// Serves a stream that `leader` has opened, and returns the messages to it.
    pub fn accept(
        self: Arc<Self>,
        leader: NodeId,
        incoming: Streaming<pb::LeaderMessage>,
    ) -> impl Stream<Item = pb::FollowerMessage> {
        let (outgoing, queued) = mpsc::channel(OUTGOING_MAX);
        let end = Arc::new(FollowerEnd { outgoing, round: Mutex::default() });
        self.by_leader.lock().insert(leader, end.clone());
        let serving = tokio::spawn(async move {
            self.serve(&end, incoming).await;
            self.by_leader.lock().retain(|_, open| !Arc::ptr_eq(open, &end));
            end.round.lock().reply = None;
        });
        ReceiverStream::new(queued).take_until(serving).map(|kind| pb::FollowerMessage { kind: Some(kind) })
    }

    /// Returns once the entries are synced, or with no result if this node may not take them.
    pub async fn append(&self, request: pb::AppendRequest) -> pb::AppendReply {
        let decoded = AppendEntriesRequest::try_from(request)
            .inspect_err(|status| tracing::error!("cannot read an append: {}", status.message()));
        match decoded.ok().filter(|append| self.may_take(append)) {
            Some(append) => self.core.append_entries(append).await.map(Into::into).unwrap_or_default(),
            None => pb::AppendReply::default(),
        }
    }

    /// Appends reach openraft in their order, because each is first polled before the next.
    async fn serve(&self, end: &FollowerEnd, mut incoming: Streaming<pb::LeaderMessage>) -> Option<()> {
        let mut appends = FuturesOrdered::new();
        loop {
            tokio::select! {
                biased;
                Some(reply) = appends.next() => end.outgoing.send(follower_message::Kind::Append(reply)).await.ok()?,
                message = incoming.message(), if appends.len() < APPENDS_MAX => match message.ok()??.kind? {
                    leader_message::Kind::Append(request) => appends.push_back(self.append(request)),
                    leader_message::Kind::ReadIndex(reply) => end.finish_round(reply),
                    leader_message::Kind::NotAppended(pb::ProposalId { leader, sequence }) => {
                        let id = RequestId { process: self.local.process, sequence };
                        self.local.applied.not_appended(id, required(leader).ok()?);
                    }
                },
                () = end.outgoing.closed() => return None,
            }
        }
    }

    /// A node that is low on space still takes a new leader's blank entry, as reads wait for its commit.
    fn may_take(&self, append: &AppendEntriesRequest<Types>) -> bool {
        self.local.copy_guard.check_leader(append.vote.leader_id).is_ok()
            && !(self.local.disk.is_too_low_to_follow() && self.takes_space(append))
    }

    /// Entries that the node already has do not count: a new leader resends them while it searches for the last
    /// matching entry.
    fn takes_space(&self, append: &AppendEntriesRequest<Types>) -> bool {
        let last_index = self.core.metrics().borrow_watched().last_log_index;
        let mut new = append.entries.iter().filter(|entry| Some(entry.log_id.index) > last_index);
        new.any(
            |entry| matches!(&entry.payload, EntryPayload::Normal(one) if !self.local.state.frees_space(one)),
        )
    }
}

impl FollowerEnd {
    /// Returns false if the proposal has certainly not left this node.
    pub async fn forward(&self, proposal: pb::ForwardedProposal) -> bool {
        self.outgoing.send(follower_message::Kind::Proposal(proposal)).await.is_ok()
    }

    pub async fn read_index(&self, request: pb::ReadIndexRequest) -> Option<pb::LogId> {
        let (reply, replied) = oneshot::channel();
        let round = {
            let mut last = self.round.lock();
            *last = Round { number: last.number + 1, reply: Some(reply) };
            last.number
        };
        let request = pb::RoundRequest { round, request: Some(request) };
        self.outgoing.send(follower_message::Kind::ReadIndex(request)).await.ok()?;
        replied.await.ok()?
    }

    pub async fn closed(&self) {
        self.outgoing.closed().await;
    }

    /// The reply to an earlier round may be older than a write that was acknowledged before this one began.
    fn finish_round(&self, pb::RoundReply { round, read_index }: pb::RoundReply) {
        let mut last = self.round.lock();
        if last.number == round
            && let Some(reply) = last.reply.take()
        {
            reply.send(read_index).ok();
        }
    }
}
