//! Fences a node whose data directory may have lost votes and acknowledgements.
//!
//! A copy is detected by the identity of its files, and a rollback by the sync positions that peers remember.
//! `membership::copy_review` decides how such a node returns.

use base::planted::Bug;
use parking_lot::Mutex;
use tonic::Status;

use crate::log::position::ProcessPosition;
use crate::types::{LeaderId, LogId, Vote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyState {
    Trusted,
    /// The node neither sends nor accepts Raft calls.
    Fenced {
        is_known_older: bool,
    },
    /// The node takes part in Raft, but rejects candidates and leaders that are below the floor.
    CatchingUp(Floor),
}

/// The latest vote and log entry among all voters. Nothing that the node has lost can be later.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Floor {
    pub vote: Option<LeaderId>,
    pub last_entry: Option<LogId>,
}

pub struct CopyGuard(Mutex<Inner>);

struct Inner {
    state: CopyState,
    start: ProcessPosition,
}

impl CopyGuard {
    pub fn new(start: ProcessPosition, is_copy: bool) -> Self {
        let is_copy = is_copy && !Bug::TrustedCopy.is_planted();
        let state = if is_copy { CopyState::Fenced { is_known_older: false } } else { CopyState::Trusted };
        Self(Mutex::new(Inner { state, start }))
    }

    pub fn state(&self) -> CopyState {
        self.0.lock().state
    }

    pub fn is_fenced(&self) -> bool {
        matches!(self.state(), CopyState::Fenced { .. })
    }

    /// Returns the sync position at which this process started, or resumed on a copy.
    pub fn start(&self) -> ProcessPosition {
        self.0.lock().start
    }

    /// Fences the node if a peer remembers a later sync position than this process started at.
    pub fn compare_with(&self, remembered: &ProcessPosition) {
        let mut inner = self.0.lock();
        if remembered.is_lost_by(&inner.start) {
            inner.state = CopyState::Fenced { is_known_older: true };
        }
    }

    pub fn resume(&self, floor: Floor, start: ProcessPosition) {
        *self.0.lock() = Inner { state: CopyState::CatchingUp(floor), start };
    }

    /// Has no effect if the node has been fenced again meanwhile.
    pub fn finish_catching_up(&self) {
        let mut inner = self.0.lock();
        if matches!(inner.state, CopyState::CatchingUp(_)) {
            inner.state = CopyState::Trusted;
        }
    }

    pub fn check_unfenced(&self) -> Result<(), Status> {
        self.check(|_| true)
    }

    /// Whether this node may ask for a vote, or give one, for a log that ends with `last_entry`.
    pub fn check_candidate(&self, last_entry: Option<LogId>) -> Result<(), Status> {
        self.check(|floor| last_entry >= floor.last_entry)
    }

    /// Whether this node may acknowledge `leader`.
    pub fn check_leader(&self, leader: LeaderId) -> Result<(), Status> {
        self.check(|floor| Some(leader) >= floor.vote)
    }

    /// Returns the floor's vote, if that is why this node may not acknowledge `leader`.
    pub fn vote_above(&self, leader: LeaderId) -> Option<Vote> {
        let CopyState::CatchingUp(floor) = self.state() else {
            return None;
        };
        // openraft does not step down for a vote for itself, and would then neither lead nor campaign.
        let above = floor.vote.filter(|vote| *vote > leader && vote.node_id != leader.node_id);
        above.map(|leader_id| Vote { leader_id, committed: false })
    }

    fn check(&self, is_above: impl FnOnce(&Floor) -> bool) -> Result<(), Status> {
        match self.state() {
            CopyState::Trusted => Ok(()),
            CopyState::CatchingUp(floor) if is_above(&floor) => Ok(()),
            _ => Err(Status::unavailable("the node's directory is a copy, or was rolled back")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::NodeId;

    #[test]
    fn a_leader_that_is_refused_for_its_vote_is_told_a_higher_one() {
        let start = ProcessPosition { process: 1, position: Default::default() };
        let (guard, leader) =
            (CopyGuard::new(start, true), |term, id| LeaderId { term, node_id: NodeId(id) });
        guard.resume(Floor { vote: Some(leader(3, 2)), last_entry: None }, start);
        for (asking, is_refused) in [(leader(2, 9), true), (leader(3, 1), true), (leader(3, 2), false)] {
            assert_eq!(guard.check_leader(asking).is_err(), is_refused);
            assert_eq!(guard.vote_above(asking), is_refused.then(|| Vote::new(3, NodeId(2))));
        }
        assert!(guard.check_leader(leader(2, 2)).is_err());
        assert_eq!(guard.vote_above(leader(2, 2)), None, "the vote is for the leader that asks");
    }
}
