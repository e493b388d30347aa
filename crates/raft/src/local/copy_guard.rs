//! Keeps a node out of Raft while its directory may have forgotten votes and acknowledgements.
//!
//! A copy is told by the identity of its files, and a rollback by the positions that peers remember.
//! `membership::copy_review` decides how such a node comes back.

use parking_lot::Mutex;
use tonic::Status;

use crate::log::position::ProcessPosition;
use crate::types::{LeaderId, LogId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyState {
    Trusted,
    /// The node makes and takes no Raft calls.
    Fenced {
        is_known_older: bool,
    },
    /// The node takes part, but helps no one who is below the floor.
    CatchingUp(Floor),
}

/// The latest vote and log entry among all voters. Whatever the node has forgotten is no later.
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
        let state = if is_copy { CopyState::Fenced { is_known_older: false } } else { CopyState::Trusted };
        Self(Mutex::new(Inner { state, start }))
    }

    pub fn state(&self) -> CopyState {
        self.0.lock().state
    }

    pub fn is_fenced(&self) -> bool {
        matches!(self.state(), CopyState::Fenced { .. })
    }

    /// What this process found on its disk, or made of it when it resumed.
    pub fn start(&self) -> ProcessPosition {
        self.0.lock().start
    }

    /// Fences the node if a peer remembers more of it than this process found.
    pub fn compare_with(&self, remembered: &ProcessPosition) {
        let mut inner = self.0.lock();
        if remembered.is_lost_by(&inner.start) {
            inner.state = CopyState::Fenced { is_known_older: true };
        }
    }

    pub fn resume(&self, floor: Floor, start: ProcessPosition) {
        *self.0.lock() = Inner { state: CopyState::CatchingUp(floor), start };
    }

    /// It does nothing if the node has been fenced again meanwhile.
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

    fn check(&self, is_above: impl FnOnce(&Floor) -> bool) -> Result<(), Status> {
        match self.state() {
            CopyState::Trusted => Ok(()),
            CopyState::CatchingUp(floor) if is_above(&floor) => Ok(()),
            _ => Err(Status::unavailable("the node's directory is a copy, or was rolled back")),
        }
    }
}
