//! Reads and writes a node's local records: identity, vote and log. Each method may block on the disk.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use base::codec;
use base::engine::{Batch, Engine, Family, Lineage, Order};
use base::env::Env;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::position::{ProcessPosition, SyncPosition};
use crate::log::records::{LogIdRecord, VoteRecord, decode_entry, encode_entry};
use crate::types::{ClusterId, Entry, LogId, NodeId, StoredMembership, Vote};

// Numbers in keys are big-endian, so that they sort.
const ENTRY: u8 = b'e';
const FORMER_CLUSTERS: &[u8] = b"f";
const IDENTITY: &[u8] = b"i";
const PEER_POSITIONS: &[u8] = b"m";
const TOMBSTONE: &[u8] = b"o";
const PURGED: &[u8] = b"p";
const VOTE: &[u8] = b"v";

/// A node's identity. It is stored with the vote and the log, so that a node which has lost those cannot
/// return under the same id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    pub name: String,
    /// `None` until the node bootstraps a cluster or gets its first call from one.
    pub cluster: Option<ClusterId>,
}

/// Records that peers have reported this node's removal. The node's own log may never contain it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tombstone {
    /// The membership in this entry lacks the node.
    RemovedAt(LogId),
    /// A forced recovery has created this cluster from another member of the node's cluster.
    SupersededBy(ClusterId),
}

#[derive(Serialize, Deserialize)]
enum TombstoneRecord {
    RemovedAt(LogIdRecord),
    SupersededBy(ClusterId),
}

/// One change to the local records.
pub enum LogEdit {
    Append(Vec<Entry>),
    SaveVote(Vote),
    TruncateFrom(u64),
    Purge { from: u64, last: LogId },
    SaveIdentity(Identity),
    SaveFormerClusters(Vec<ClusterId>),
    SetTombstone(Option<Tombstone>),
    SavePeerPositions(HashMap<NodeId, ProcessPosition>),
}

#[derive(Clone)]
pub struct LocalStorage {
    engine: Arc<dyn Engine>,
    /// The position of the last sync that made a vote or a log entry durable.
    position: Arc<Mutex<SyncPosition>>,
}

impl LocalStorage {
    /// All that `engine` holds must be durable, as it is just after opening.
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        let position = SyncPosition { epoch: engine.lineage().epoch, sequence: engine.last_sequence() };
        Self { engine, position: Mutex::new(position).into() }
    }

    /// Returns the stored identity, or makes one in a new directory. It fails if the directory belongs to
    /// another node, or if this node must never run on it again.
    pub fn claim(&self, env: &Env, name: &str) -> io::Result<Identity> {
        self.tombstone()?.map_or(Ok(()), Tombstone::check_may_run)?;
        match self.identity()? {
            Some(stored) if stored.name == name => Ok(stored),
            Some(Identity { name: owner, .. }) => Err(io::Error::other(format!(
                "it belongs to the node {owner}, not {name}; pass --name {owner}, or another --data-dir"
            ))),
            None => {
                let identity = Identity { node: NodeId(env.random_u64()), name: name.into(), cluster: None };
                self.write_and_sync(&[LogEdit::SaveIdentity(identity.clone())])?;
                Ok(identity)
            }
        }
    }

    pub fn engine(&self) -> &dyn Engine {
        &*self.engine
    }

    pub fn identity(&self) -> io::Result<Option<Identity>> {
        self.record(IDENTITY)
    }

    pub(crate) fn tombstone(&self) -> io::Result<Option<Tombstone>> {
        Ok(self.record(TOMBSTONE)?.map(|record| match record {
            TombstoneRecord::RemovedAt(id) => Tombstone::RemovedAt(id.into()),
            TombstoneRecord::SupersededBy(cluster) => Tombstone::SupersededBy(cluster),
        }))
    }

    /// Returns the clusters that this node has left by forced recoveries.
    pub(crate) fn former_clusters(&self) -> io::Result<Vec<ClusterId>> {
        Ok(self.record(FORMER_CLUSTERS)?.unwrap_or_default())
    }

    pub fn peer_positions(&self) -> io::Result<HashMap<NodeId, ProcessPosition>> {
        Ok(self.record(PEER_POSITIONS)?.unwrap_or_default())
    }

    pub fn vote(&self) -> io::Result<Option<Vote>> {
        Ok(self.record::<VoteRecord>(VOTE)?.map(Vote::from))
    }

    pub fn last_purged(&self) -> io::Result<Option<LogId>> {
        Ok(self.record::<LogIdRecord>(PURGED)?.map(LogId::from))
    }

    pub fn last_log_id(&self) -> io::Result<Option<LogId>> {
        let snapshot = self.engine.clone().snapshot();
        let last = snapshot.scan(Family::Log, entry_keys(0..u64::MAX), Order::Descending).next();
        last.map(|record| Ok(decode_entry(&record?.value)?.log_id)).transpose()
    }

    /// Gives `read` the stored entries of `range`, in order.
    pub fn read_entries<T>(
        &self,
        range: Range<u64>,
        read: impl FnOnce(&mut dyn Iterator<Item = io::Result<Entry>>) -> T,
    ) -> T {
        let snapshot = self.engine.clone().snapshot();
        let records = snapshot.scan(Family::Log, entry_keys(range), Order::Ascending);
        read(&mut records.map(|record| decode_entry(&record?.value)))
    }

    /// Writes all edits in one batch, without a sync. Returns whether anything was written.
    pub(crate) fn write<'a>(
        &self,
        edits: impl IntoIterator<Item = &'a LogEdit>,
        bytes: usize,
    ) -> io::Result<bool> {
        let mut batch = self.engine.batch(bytes);
        edits.into_iter().for_each(|edit| edit.add_to(&mut *batch));
        if batch.is_empty() { Ok(false) } else { batch.write().map(|()| true) }
    }

    pub fn write_and_sync(&self, edits: &[LogEdit]) -> io::Result<()> {
        self.write(edits, 0)?;
        self.engine.sync()
    }

    pub(crate) fn position(&self) -> SyncPosition {
        *self.position.lock()
    }

    /// Everything up to `sequence` must have been synced.
    pub(crate) fn advance_position(&self, sequence: u64) {
        let mut position = self.position.lock();
        assert!(sequence >= position.sequence, "peers would take this for a rollback of the disk");
        position.sequence = sequence;
    }

    /// Makes later starts treat the directory as a copy, or as the node's own.
    pub fn set_copy(&self, is_copy: bool) -> io::Result<()> {
        self.engine.sync()?;
        self.engine.set_lineage(Lineage { is_copy, ..self.engine.lineage() })
    }

    /// Raises the epoch above any that a peer remembers. An older directory may not know the latest epoch, so
    /// the time in milliseconds serves as an upper bound, besides `known`.
    pub fn begin_epoch(&self, known: u64, now_ms: u64) -> io::Result<()> {
        let lineage = self.engine.lineage();
        let epoch = now_ms.max(known.max(lineage.epoch).saturating_add(1));
        self.engine.set_lineage(Lineage { epoch, ..lineage })?;
        self.position.lock().epoch = epoch;
        Ok(())
    }

    fn record<T: DeserializeOwned>(&self, key: &[u8]) -> io::Result<Option<T>> {
        let snapshot = self.engine.clone().snapshot();
        snapshot.get(Family::Log, key)?.map(|bytes| codec::decode((*bytes).as_ref())).transpose()
    }
}

impl LogEdit {
    fn add_to(&self, batch: &mut dyn Batch) {
        let mut put = |key: &[u8], value: Vec<u8>| batch.put(Family::Log, key, &value);
        match self {
            Self::Append(entries) => {
                entries.iter().for_each(|entry| put(&entry_key(entry.log_id.index), encode_entry(entry)));
            }
            Self::SaveVote(vote) => put(VOTE, codec::encode(&VoteRecord::from(*vote))),
            Self::TruncateFrom(index) => batch.delete_range(Family::Log, entry_keys(*index..u64::MAX)),
            Self::Purge { from, last } => {
                put(PURGED, codec::encode(&LogIdRecord::from(*last)));
                batch.delete_range(Family::Log, entry_keys(*from..last.index + 1));
            }
            Self::SaveIdentity(identity) => put(IDENTITY, codec::encode(identity)),
            Self::SaveFormerClusters(clusters) => put(FORMER_CLUSTERS, codec::encode(clusters)),
            Self::SetTombstone(None) => batch.delete(Family::Log, TOMBSTONE),
            Self::SetTombstone(Some(Tombstone::RemovedAt(id))) => {
                put(TOMBSTONE, codec::encode(&TombstoneRecord::RemovedAt((*id).into())));
            }
            Self::SetTombstone(Some(Tombstone::SupersededBy(cluster))) => {
                put(TOMBSTONE, codec::encode(&TombstoneRecord::SupersededBy(*cluster)));
            }
            Self::SavePeerPositions(positions) => put(PEER_POSITIONS, codec::encode(positions)),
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

fn entry_key(index: u64) -> Vec<u8> {
    [&[ENTRY][..], &index.to_be_bytes()].concat()
}

fn entry_keys(indexes: Range<u64>) -> Range<Vec<u8>> {
    entry_key(indexes.start)..entry_key(indexes.end)
}
