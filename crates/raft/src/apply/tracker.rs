//! Tracks the last applied entry, and resolves the proposals that this node waits for.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::proposal::{RequestId, Response};
use crate::state_machine::ApplyResult;
use crate::types::{LeaderId, LogId};

#[derive(Debug, Clone, Copy, Default)]
pub struct Applied {
    pub last: Option<LogId>,
    pub revision: u64,
    /// The size of all entries that this process has applied.
    pub bytes: u64,
}

/// The definite result of a proposal that was sent to one leader.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProposalResult {
    Applied(Response),
    /// The proposal can never commit, so it is safe to send again.
    Dropped,
}

#[derive(Default)]
pub struct ApplyTracker {
    applied: watch::Sender<Applied>,
    waiters: Mutex<BTreeMap<RequestId, Waiter>>,
}

struct Waiter {
    /// The leader that was asked to append the proposal.
    leader: LeaderId,
    /// A snapshot has been installed since, which may contain the entry.
    may_be_skipped: bool,
    result: oneshot::Sender<ProposalResult>,
}

impl ApplyTracker {
    pub fn get(&self) -> Applied {
        *self.applied.borrow()
    }

    pub async fn wait_until(&self, reached: impl FnMut(&Applied) -> bool) -> Applied {
        *self.applied.subscribe().wait_for(reached).await.expect("`self` holds the sender")
    }

    /// Call this before the proposal is sent to `leader`.
    pub(crate) fn track(&self, id: RequestId, leader: LeaderId) -> TrackedProposal<'_> {
        let (sender, result) = oneshot::channel();
        self.waiters.lock().insert(id, Waiter { leader, may_be_skipped: false, result: sender });
        TrackedProposal { tracker: self, id, result }
    }

    /// Ends the attempt that was addressed to `leader`. Its refusal may come after the next attempt has begun.
    pub(crate) fn not_appended(&self, id: RequestId, leader: LeaderId) {
        for (_, waiter) in self.waiters.lock().extract_if(id..=id, |_, waiter| waiter.leader == leader) {
            waiter.result.send(ProposalResult::Dropped).ok();
        }
    }

    pub(crate) fn entries_applied(&self, last: LogId, bytes: usize, result: &ApplyResult) {
        let mut leader_changed = false;
        self.applied.send_modify(|applied| {
            leader_changed = applied.last.map(|last| last.leader_id) != Some(last.leader_id);
            *applied =
                Applied { last: Some(last), revision: result.revision, bytes: applied.bytes + bytes as u64 };
        });
        let mut waiters = self.waiters.lock();
        for (id, response) in &result.responses {
            if let Some(waiter) = waiters.remove(id) {
                waiter.result.send(ProposalResult::Applied(response.clone())).ok();
            }
        }
        // No entry of an earlier leader can commit after one of a later leader.
        if leader_changed {
            let is_dropped = |waiter: &Waiter| waiter.leader < last.leader_id && !waiter.may_be_skipped;
            for (_, waiter) in waiters.extract_if(.., |_, waiter| is_dropped(waiter)) {
                waiter.result.send(ProposalResult::Dropped).ok();
            }
        }
    }

    /// Records that the state is at `last`, without this process having applied the entries up to it.
    pub(crate) fn jump_to(&self, last: Option<LogId>, revision: u64) {
        self.waiters.lock().values_mut().for_each(|waiter| waiter.may_be_skipped = true);
        self.applied.send_modify(|applied| *applied = Applied { last, revision, ..*applied });
    }
}

pub struct TrackedProposal<'a> {
    tracker: &'a ApplyTracker,
    id: RequestId,
    result: oneshot::Receiver<ProposalResult>,
}

impl TrackedProposal<'_> {
    pub async fn result(&mut self) -> ProposalResult {
        (&mut self.result).await.expect("a waiter leaves the map with its result, or with `self`")
    }
}

impl Drop for TrackedProposal<'_> {
    fn drop(&mut self) {
        self.tracker.waiters.lock().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::types::NodeId;

    const ID: RequestId = RequestId { process: 7, sequence: 1 };
    const DONE: Response = Ok(5);

    fn leader(term: u64) -> LeaderId {
        LeaderId { term, node_id: NodeId(1) }
    }

    fn apply(tracker: &ApplyTracker, term: u64, responses: &[(RequestId, Response)]) {
        let result = ApplyResult { revision: 5, responses: responses.into() };
        tracker.entries_applied(LogId::new(leader(term), 9), 0, &result);
    }

    #[test]
    fn a_write_is_dropped_only_once_a_later_leader_has_an_applied_entry() {
        let tracker = ApplyTracker::default();
        let mut tracked = tracker.track(ID, leader(2));
        apply(&tracker, 2, &[(RequestId { process: 8, ..ID }, DONE)]);
        assert_eq!(tracked.result().now_or_never(), None);
        apply(&tracker, 3, &[]);
        assert_eq!(tracked.result().now_or_never(), Some(ProposalResult::Dropped));
    }

    #[test]
    fn a_write_that_the_next_leader_commits_is_applied_not_dropped() {
        let tracker = ApplyTracker::default();
        let mut tracked = tracker.track(ID, leader(2));
        apply(&tracker, 3, &[(ID, DONE)]);
        assert_eq!(tracked.result().now_or_never(), Some(ProposalResult::Applied(DONE)));
    }

    #[test]
    fn a_late_refusal_by_an_earlier_leader_does_not_end_the_next_attempt() {
        let tracker = ApplyTracker::default();
        let mut tracked = tracker.track(ID, leader(3));
        tracker.not_appended(ID, leader(2));
        assert_eq!(tracked.result().now_or_never(), None);
        tracker.not_appended(ID, leader(3));
        assert_eq!(tracked.result().now_or_never(), Some(ProposalResult::Dropped));
    }

    #[test]
    fn a_write_is_never_reported_dropped_after_a_snapshot() {
        let tracker = ApplyTracker::default();
        let mut tracked = tracker.track(ID, leader(2));
        tracker.jump_to(Some(LogId::new(leader(2), 8)), 4);
        apply(&tracker, 3, &[]);
        assert_eq!(tracked.result().now_or_never(), None);
    }
}
