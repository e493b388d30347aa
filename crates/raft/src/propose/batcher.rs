//! Batches proposals, and appends them locally or forwards them to the leader.
//!
//! Each batch costs several messages, and a sync and an apply on every node. That is far more than one
//! proposal in it costs, so proposals are collected while the last batch is under way.

use std::sync::Arc;
use std::time::Duration;

use base::planted::Bug;
use futures::future::join_all;
use itertools::Itertools;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::apply::tracker::ProposalResult;
use crate::proposal::Proposal;
use crate::propose::limiter::PERMITS_MAX;
use crate::raft_core::{Leader, RaftCore};
use crate::transport::pool::{ConnectionClass, ConnectionPool, never_arrived};
use crate::transport::wire::pb;
use crate::transport::wire::pb::proposal_result;
use crate::types::LeaderId;

/// If a batch takes longer than this, as between distant nodes, the next one does not wait for it.
const BATCH_WINDOW_MAX: Duration = Duration::from_millis(10);
/// The next batch waits this long for most of the writers that the last one has served. A lone writer is
/// never held up.
const BATCH_WAIT_MAX: Duration = Duration::from_millis(2);
/// How long a batch still waits for its reply after all its callers have gone.
const LINGER: Duration = Duration::from_millis(100);
/// A batch ends with the proposal that takes it past this size.
const BATCH_BYTES_MAX: usize = 1 << 20;

pub struct ProposalBatcher(mpsc::Sender<PendingProposal>);

struct PendingProposal {
    leader: Leader,
    proposal: Proposal,
    reply: oneshot::Sender<LeaderReply>,
}

/// `None` if the result is unknown.
#[derive(Clone)]
pub struct LeaderReply(pub Option<ProposalResult>);

impl LeaderReply {
    pub const NOT_APPENDED: Self = Self(Some(ProposalResult::Dropped));
    const UNKNOWN: Self = Self(None);
}

impl From<pb::ProposalResult> for LeaderReply {
    fn from(reply: pb::ProposalResult) -> Self {
        Self(reply.result.map(|result| match result {
            proposal_result::Result::DoneAtRevision(revision) => ProposalResult::Applied(Ok(revision)),
            proposal_result::Result::Refused(cause) => ProposalResult::Applied(Err(cause.value)),
            proposal_result::Result::NotAppended(_) => ProposalResult::Dropped,
        }))
    }
}

impl ProposalBatcher {
    /// The background task ends when the returned value is dropped.
    pub fn spawn(core: RaftCore, pool: Arc<ConnectionPool>) -> Self {
        let (pending, queue) = mpsc::channel(PERMITS_MAX);
        tokio::spawn(run(core, pool, queue));
        Self(pending)
    }

    /// Only this leader, in this term, may append the proposal. Callers set a deadline.
    pub async fn submit(&self, leader: Leader, proposal: Proposal) -> LeaderReply {
        let (reply, replied) = oneshot::channel();
        self.0.send(PendingProposal { leader, proposal, reply }).await.ok();
        replied.await.unwrap_or(LeaderReply::UNKNOWN)
    }
}

async fn run(core: RaftCore, pool: Arc<ConnectionPool>, mut queue: mpsc::Receiver<PendingProposal>) {
    let mut pending = Vec::new();
    while !pending.is_empty() || queue.recv_many(&mut pending, PERMITS_MAX).await > 0 {
        let sent = pending.len();
        let awaited = pending.drain(..).filter(|one| !one.reply.is_closed());
        let under_way =
            in_batches(awaited).map(|batch| tokio::spawn(send_batch(core.clone(), pool.clone(), batch)));
        timeout(BATCH_WINDOW_MAX, join_all(under_way.collect_vec())).await.ok();

        let expected = (sent + queue.len()) * 3 / 4;
        let collected = async {
            while pending.len() < expected && queue.recv_many(&mut pending, PERMITS_MAX).await > 0 {}
        };
        timeout(BATCH_WAIT_MAX, collected).await.ok();
    }
}

/// Each batch is for one leader in one term, and none is empty.
fn in_batches(pending: impl Iterator<Item = PendingProposal>) -> impl Iterator<Item = Vec<PendingProposal>> {
    pending.peekable().batching(|rest| {
        let (leader, mut bytes) = (rest.peek()?.leader.id, 0);
        let fits = |one: &PendingProposal| {
            let has_room = bytes < BATCH_BYTES_MAX;
            bytes += one.proposal.bytes().len();
            has_room && one.leader.id == leader
        };
        Some(rest.peeking_take_while(fits).collect())
    })
}

/// Returns when the replies arrive, or when no caller waits for them any more.
async fn send_batch(core: RaftCore, pool: Arc<ConnectionPool>, batch: Vec<PendingProposal>) {
    let leader = batch[0].leader.clone();
    let (proposals, mut waiting): (Vec<_>, Vec<_>) =
        batch.into_iter().map(|one| (one.proposal, one.reply)).unzip();
    let replies = async {
        if leader.id.node_id == *core.node_id() {
            append(&core, leader.id, proposals).await
        } else {
            forward(&pool, &leader, proposals).await
        }
    };
    let abandoned = async {
        for waiter in &mut waiting {
            waiter.closed().await;
        }
        // The callers have usually got their results from the local apply. Waiting for the reply costs less
        // than cancelling the HTTP/2 stream.
        tokio::time::sleep(LINGER).await;
    };
    let replies = tokio::select! {
        biased;
        replies = replies => replies,
        () = abandoned => return,
    };
    waiting.into_iter().zip(replies).for_each(|(waiter, reply)| _ = waiter.send(reply));
}

/// The result of a proposal that gets no reply is unknown.
async fn forward(pool: &Arc<ConnectionPool>, leader: &Leader, proposals: Vec<Proposal>) -> Vec<LeaderReply> {
    let (count, proposals) =
        (proposals.len(), proposals.iter().map(|proposal| proposal.bytes().clone()).collect());
    let request = pb::ProposeRequest { leader: Some(leader.id.into()), proposals };
    let peer = pool.client(leader.id.node_id, &leader.member);
    match peer.call(ConnectionClass::Proposals, request, async |mut stub, r| stub.propose(r).await).await {
        Ok(reply) => reply.results.into_iter().map_into().collect(),
        Err(status) if never_arrived(&status) || Bug::ResentProposal.is_planted() => {
            vec![LeaderReply::NOT_APPENDED; count]
        }
        Err(_) => Vec::new(),
    }
}

/// Returns a reply for each proposal.
async fn append(core: &RaftCore, leader: LeaderId, proposals: Vec<Proposal>) -> Vec<LeaderReply> {
    let (writes, awaited): (Vec<_>, Vec<_>) = proposals
        .into_iter()
        .map(|proposal| {
            let (responder, written) = ProgressResponder::complete_only();
            ((proposal, Some(responder)), written)
        })
        .unzip();
    // If openraft has stopped, it drops the responders.
    core.write_many(writes).with_leader(leader).await.ok();
    let mut replies = Vec::new();
    for written in awaited {
        replies.push(LeaderReply(match written.await {
            Ok(Ok(written)) => written.data.map(ProposalResult::Applied),
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => Some(ProposalResult::Dropped),
            // An entry that is discarded here may yet commit from another node's log.
            Ok(Err(_)) | Err(_) => None,
        }));
    }
    replies
}

impl From<LeaderReply> for pb::ProposalResult {
    fn from(reply: LeaderReply) -> Self {
        let result = reply.0.map(|result| match result {
            ProposalResult::Applied(Ok(revision)) => proposal_result::Result::DoneAtRevision(revision),
            ProposalResult::Applied(Err(value)) => proposal_result::Result::Refused(pb::Encoded { value }),
            ProposalResult::Dropped => proposal_result::Result::NotAppended(pb::Empty {}),
        });
        Self { result }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proposal::RequestId;
    use crate::types::{Member, NodeId};

    fn one((term, bytes): (u64, usize)) -> PendingProposal {
        PendingProposal {
            leader: Leader { id: LeaderId { term, node_id: NodeId(1) }, member: Member::default() },
            proposal: Proposal::new(RequestId { process: 1, sequence: 1 }, &"x".repeat(bytes)).unwrap(),
            reply: oneshot::channel().0,
        }
    }

    #[test]
    fn a_batch_is_for_one_leadership_and_of_bounded_size() {
        let sizes = |pending: &[_]| {
            in_batches(pending.iter().copied().map(one)).map(|batch| batch.len()).collect_vec()
        };
        assert_eq!(sizes(&[(1, 1), (1, 1), (2, 1), (1, 1)]), [2, 1, 1]);
        assert_eq!(sizes(&[(1, 1), (1, BATCH_BYTES_MAX), (1, BATCH_BYTES_MAX), (1, 1), (1, 1)]), [2, 1, 2]);
    }
}
