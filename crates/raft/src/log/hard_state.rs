//! What a node stores about itself beside its entries, and the edits that change either.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use crate::log::position::ProcessPosition;
use crate::log::records::{LogIdRecord, VoteRecord};
use crate::types::{ClusterId, Entry, LogId, NodeId, StoredMembership, Vote};

/// All of this is in one log with the entries, so that a node which has lost its vote or its entries cannot
/// return under the same id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "HardStateRecord", into = "HardStateRecord")]
pub struct HardState {
    pub identity: Option<Identity>,
    pub vote: Option<Vote>,
    pub last_purged: Option<LogId>,
    pub tombstone: Option<Tombstone>,
    /// The clusters that this node has left by forced recoveries.
    pub former_clusters: Vec<ClusterId>,
    pub peer_positions: BTreeMap<NodeId, ProcessPosition>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    pub name: String,
    /// `None` until the node bootstraps a cluster or gets its first call from one.
    pub cluster: Option<ClusterId>,
}

/// Records that peers have reported this node's removal. The node's own log may never contain it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "TombstoneRecord", into = "TombstoneRecord")]
pub enum Tombstone {
    /// The membership in this entry lacks the node.
    RemovedAt(LogId),
    /// A forced recovery has created this cluster from another member of the node's cluster.
    SupersededBy(ClusterId),
}

/// One change to what a node stores.
pub enum LogEdit {
    Append(Vec<Entry>),
    TruncateFrom(u64),
    PurgeUpTo(LogId),
    SaveVote(Vote),
    SaveIdentity(Identity),
    SaveFormerClusters(Vec<ClusterId>),
    SetTombstone(Option<Tombstone>),
    SavePeerPositions(BTreeMap<NodeId, ProcessPosition>),
}

impl HardState {
    pub(crate) fn apply(&mut self, edit: &LogEdit) {
        match edit {
            LogEdit::Append(_) | LogEdit::TruncateFrom(_) => {}
            LogEdit::PurgeUpTo(last) => self.last_purged = Some(*last),
            LogEdit::SaveVote(vote) => self.vote = Some(*vote),
            LogEdit::SaveIdentity(identity) => self.identity = Some(identity.clone()),
            LogEdit::SaveFormerClusters(clusters) => self.former_clusters.clone_from(clusters),
            LogEdit::SetTombstone(tombstone) => self.tombstone = *tombstone,
            LogEdit::SavePeerPositions(positions) => self.peer_positions.clone_from(positions),
        }
    }
}

impl Tombstone {
    /// A removed node may still run, as it can be added again.
    pub(crate) fn check_may_run(self) -> io::Result<()> {
        let Self::SupersededBy(cluster) = self else {
            return Ok(());
        };
        Err(io::Error::other(format!(
            "a forced recovery has made the cluster {cluster} of another member, and shut this one out; \
             move its data directory away, start it on an empty one, and run: raftconf cluster add"
        )))
    }

    pub(crate) fn removed_at(self) -> Option<LogId> {
        if let Self::RemovedAt(entry) = self { Some(entry) } else { None }
    }
}

/// Whether the node is a member, by the membership that it stores and by its [`Tombstone::RemovedAt`].
pub fn is_member(node: NodeId, held: &StoredMembership, removed_at: Option<LogId>) -> bool {
    held.get_node(&node).is_some() && *held.log_id() > removed_at
}

#[derive(Serialize, Deserialize)]
struct HardStateRecord {
    identity: Option<Identity>,
    vote: Option<VoteRecord>,
    last_purged: Option<LogIdRecord>,
    tombstone: Option<Tombstone>,
    former_clusters: Vec<ClusterId>,
    peer_positions: BTreeMap<NodeId, ProcessPosition>,
}

impl From<HardState> for HardStateRecord {
    fn from(
        HardState { identity, vote, last_purged, tombstone, former_clusters, peer_positions }: HardState,
    ) -> Self {
        let (vote, last_purged) = (vote.map(Into::into), last_purged.map(Into::into));
        Self { identity, vote, last_purged, tombstone, former_clusters, peer_positions }
    }
}

impl From<HardStateRecord> for HardState {
    fn from(record: HardStateRecord) -> Self {
        let HardStateRecord { identity, vote, last_purged, tombstone, former_clusters, peer_positions } =
            record;
        let (vote, last_purged) = (vote.map(Into::into), last_purged.map(Into::into));
        Self { identity, vote, last_purged, tombstone, former_clusters, peer_positions }
    }
}

#[derive(Serialize, Deserialize)]
enum TombstoneRecord {
    RemovedAt(LogIdRecord),
    SupersededBy(ClusterId),
}

impl From<Tombstone> for TombstoneRecord {
    fn from(tombstone: Tombstone) -> Self {
        match tombstone {
            Tombstone::RemovedAt(id) => Self::RemovedAt(id.into()),
            Tombstone::SupersededBy(cluster) => Self::SupersededBy(cluster),
        }
    }
}

impl From<TombstoneRecord> for Tombstone {
    fn from(record: TombstoneRecord) -> Self {
        match record {
            TombstoneRecord::RemovedAt(id) => Self::RemovedAt(id.into()),
            TombstoneRecord::SupersededBy(cluster) => Self::SupersededBy(cluster),
        }
    }
}
