use std::{fmt, io};

use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

use super::{Database, NodeId, codec, keys};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Who a node is. It is stored with the vote and the log, so that a node which has lost those
/// cannot come back under the id that made promises about them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    pub name: String,
    /// `None` until the node founds a cluster or is first called by one.
    pub cluster: Option<ClusterId>,
}

impl Database {
    pub fn identity(&self) -> io::Result<Option<Identity>> {
        self.log_record(keys::IDENTITY)
    }

    pub fn save_identity(&self, identity: &Identity) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        batch.put_cf(self.log_family(), keys::IDENTITY, codec::encode(identity));
        self.write(batch)?;
        self.sync()
    }
}
