//! How far a node has synced its disk. Its peers remember this, and so detect a rollback of the disk.

use base::planted::Bug;
use serde::{Deserialize, Serialize};

/// A position never decreases, unless the data directory is rolled back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SyncPosition {
    /// Raised each time that an older directory is accepted, so that peers stop treating it as rolled back.
    pub epoch: u64,
    /// The sequence number of the last record in the write-ahead log.
    pub sequence: u64,
}

/// The position that one process of a node has synced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessPosition {
    pub process: u64,
    pub position: SyncPosition,
}

impl ProcessPosition {
    /// Whether a process that has started at `start` lacks what this earlier one had synced.
    pub fn is_lost_by(&self, start: &Self) -> bool {
        self.process != start.process && self.position > start.position && !Bug::TrustedCopy.is_planted()
    }
}
