use std::{fmt, io};

use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

use super::records::LogIdRecord;
use super::{Database, LogId, NodeId, StoredMembership, codec, keys};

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

/// How a node has learnt from others that it is out. Its own log may never say so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ousting {
    /// The membership of this entry lacks it.
    RemovedAt(LogId),
    /// This cluster was recovered from one member of the node's own.
    SupersededBy(ClusterId),
}

impl NodeId {
    /// By the membership that the node holds, and its [`Ousting::RemovedAt`].
    pub fn is_member(self, held: &StoredMembership, removed_at: Option<LogId>) -> bool {
        held.get_node(&self).is_some() && *held.log_id() > removed_at
    }
}

#[derive(Serialize, Deserialize)]
enum OustingRecord {
    RemovedAt(LogIdRecord),
    SupersededBy(ClusterId),
}

impl Database {
    pub fn ousting(&self) -> io::Result<Option<Ousting>> {
        Ok(self.log_record(keys::OUSTING)?.map(|record| match record {
            OustingRecord::RemovedAt(id) => Ousting::RemovedAt(id.into()),
            OustingRecord::SupersededBy(cluster) => Ousting::SupersededBy(cluster),
        }))
    }

    pub fn save_ousting(&self, ousting: Ousting) -> io::Result<()> {
        let record = match ousting {
            Ousting::RemovedAt(id) => OustingRecord::RemovedAt(id.into()),
            Ousting::SupersededBy(cluster) => OustingRecord::SupersededBy(cluster),
        };
        self.save_own(keys::OUSTING, &record)
    }

    /// Those that this node has left by forced recoveries.
    pub fn former_clusters(&self) -> io::Result<Vec<ClusterId>> {
        Ok(self.log_record(keys::FORMER_CLUSTERS)?.unwrap_or_default())
    }

    pub fn identity(&self) -> io::Result<Option<Identity>> {
        self.log_record(keys::IDENTITY)
    }

    pub fn save_identity(&self, identity: &Identity) -> io::Result<()> {
        self.save_own(keys::IDENTITY, identity)
    }

    fn save_own(&self, key: &[u8], record: &impl Serialize) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        batch.put_cf(self.log_family(), key, codec::encode(record));
        self.write(batch)?;
        self.sync()
    }
}
