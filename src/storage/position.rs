//! How far a node's disk has come. Its peers remember that, and so notice when it goes back.

use std::collections::HashMap;
use std::io;

use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

use super::{Database, NodeId, codec};

/// In the log family.
const PEER_POSITIONS: &[u8] = b"m";

/// It never goes back, unless the data directory does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SyncPosition {
    /// It grows each time an older directory is accepted, so that peers stop holding the loss against it.
    pub epoch: u64,
    /// RocksDB's sequence number.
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

impl Database {
    pub fn peer_positions(&self) -> io::Result<HashMap<NodeId, ProcessPosition>> {
        Ok(self.log_record(PEER_POSITIONS)?.unwrap_or_default())
    }

    /// The next sync makes them durable.
    pub fn save_peer_positions(&self, positions: &HashMap<NodeId, ProcessPosition>) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        batch.put_cf(self.log_family(), PEER_POSITIONS, codec::encode(positions));
        self.write(batch)
    }
}
