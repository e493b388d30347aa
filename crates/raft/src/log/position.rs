//! How far a node has synced its disk. Its peers remember that, and so notice when the disk goes back.

use serde::{Deserialize, Serialize};

/// It never goes back, unless the data directory does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SyncPosition {
    /// It grows each time an older directory is accepted, so that peers stop holding the loss against it.
    pub epoch: u64,
    /// The engine's sequence number.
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
        self.process != start.process && self.position > start.position
    }
}
