//! Batches the proposals of all nodes at the leader, and appends them.
//!
//! Each batch costs several messages, and a sync and an apply on every node. That is far more than one proposal in
//! it costs, so the next batch fills while one is under way. No proposal waits for others to arrive.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use itertools::Itertools;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::apply::tracker::ApplyTracker;
use crate::log::writer::LogWriter;
use crate::proposal::{Proposal, RequestId};
use crate::propose::limiter::PERMITS_MAX;
use crate::raft_core::RaftCore;
use crate::transport::stream::leader::LeaderEnd;
use crate::transport::wire::pb;
use crate::types::LeaderId;

/// If a batch takes longer than this, as between distant nodes, the next one waits only for this node's sync of it.
/// A batch that began during a sync would wait for two.
const BATCH_WINDOW: Duration = Duration::from_millis(10);
/// A batch ends with the proposal that takes it past this size.
const BATCH_BYTES_MAX: usize = 1 << 20;

pub struct ProposalBatcher(mpsc::Sender<PendingProposal>);

pub struct PendingProposal {
    /// Only this leader, in this term, may append the proposal.
    pub leader: LeaderId,
    pub proposal: Proposal,
    pub origin: Origin,
}

/// Where a proposal has come from. It is told only if the proposal is not appended, and learns any other result
/// from its own apply.
pub enum Origin {
    Local(Arc<ApplyTracker>, RequestId),
    Stream(Arc<LeaderEnd>, pb::ProposalId),
    Call(oneshot::Sender<()>),
}

/// The last entry of a batch that is committed, and where the batch's proposals have come from.
struct Commit {
    index: u64,
    origins: Vec<Origin>,
}

impl ProposalBatcher {
    /// The background task ends when the returned value is dropped.
    pub fn spawn(core: RaftCore, log: LogWriter) -> Self {
        let (pending, queue) = mpsc::channel(PERMITS_MAX);
        tokio::spawn(run(core, log, queue));
        Self(pending)
    }

    pub async fn submit(&self, pending: PendingProposal) {
        self.0.send(pending).await.ok();
    }
}

impl Origin {
    pub fn not_appended(self, leader: LeaderId) {
        match self {
            Self::Local(tracker, id) => tracker.not_appended(id, leader),
            Self::Stream(follower, id) => follower.refuse_proposal(id),
            Self::Call(refusal) => _ = refusal.send(()),
        }
    }
}

impl Commit {
    fn announce(self) {
        for origin in self.origins {
            if let Origin::Stream(follower, _) = origin {
                follower.announce_commit(self.index);
            }
        }
    }
}

async fn run(core: RaftCore, log: LogWriter, mut queue: mpsc::Receiver<PendingProposal>) {
    let mut pending = Vec::new();
    while queue.recv_many(&mut pending, PERMITS_MAX).await > 0 {
        for batch in in_batches(pending.drain(..)).collect_vec() {
            let mut committed = append(core.clone(), batch).boxed();
            tokio::select! {
                biased;
                // If proposals are queued, their append announces this commit too.
                commit = &mut committed => commit.into_iter().filter(|_| queue.is_empty()).for_each(Commit::announce),
                _ = sleep(BATCH_WINDOW).then(|()| log.flush()) => {
                    tokio::spawn(committed.map(|commit| commit.map(Commit::announce)));
                }
            }
        }
    }
}

/// Each batch is for one leader in one term, and none is empty.
fn in_batches(pending: impl Iterator<Item = PendingProposal>) -> impl Iterator<Item = Vec<PendingProposal>> {
    pending.peekable().batching(|rest| {
        let (leader, mut bytes) = (rest.peek()?.leader, 0);
        let fits = |one: &PendingProposal| {
            let has_room = bytes < BATCH_BYTES_MAX;
            bytes += one.proposal.bytes().len();
            has_room && one.leader == leader
        };
        Some(rest.peeking_take_while(fits).collect())
    })
}

/// Returns `None` if the batch is not appended, or if this node does not see it committed.
async fn append(core: RaftCore, batch: Vec<PendingProposal>) -> Option<Commit> {
    let leader = batch.first()?.leader;
    let (mut writes, origins): (Vec<_>, Vec<_>) =
        batch.into_iter().map(|one| ((one.proposal, None), one.origin)).unzip();
    // openraft appends all of a batch or none, so the last proposal stands for the others.
    let (responder, committed, completed) = ProgressResponder::new();
    writes.last_mut()?.1 = Some(responder);
    core.write_many(writes).with_leader(leader).await.ok()?;
    if let Ok(last) = committed.await {
        return Some(Commit { index: last.index, origins });
    }
    // After any other error the entries may yet commit from another node's log.
    if let Ok(Err(ClientWriteError::ForwardToLeader(_))) = completed.await {
        origins.into_iter().for_each(|origin| origin.not_appended(leader));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::NodeId;

    fn one((term, bytes): (u64, usize)) -> PendingProposal {
        PendingProposal {
            leader: LeaderId { term, node_id: NodeId(1) },
            proposal: Proposal::new(RequestId { process: 1, sequence: 1 }, &"x".repeat(bytes)).unwrap(),
            origin: Origin::Call(oneshot::channel().0),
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
