//! The Raft log, the state machine and snapshots, in one RocksDB.
//!
//! Both column families share one write-ahead log, of which a crash leaves a prefix. So only the
//! Raft log needs syncing: whatever state was lost is applied again.

mod apply;
mod attempts;
mod backup;
mod codec;
mod data_dir;
mod database;
mod identity;
mod integrity;
mod keys;
mod log;
mod log_tail;
mod log_writer;
mod manifest;
mod options;
mod position;
mod proposal;
mod queries;
mod raft_types;
mod records;
mod recovery;
mod restore;
mod snapshot;
mod state_batch;
mod state_machine;
mod sync_mark;
#[cfg(test)]
mod tests;
mod view;
mod wal;

pub use backup::{BackupReader, BackupWriter, Flaw, Label, Source};
pub use codec::{FORMAT_VERSION, decode, digest, encode};
pub use data_dir::DataDir;
pub use database::Database;
pub use identity::{ClusterId, Identity, Ousting};
pub use integrity::Damage;
pub use log::LogStore;
pub use position::{ProcessPosition, SyncPosition};
pub use proposal::{Proposal, Ticket};
pub use raft_types::{
    Entry, LeaderId, LogId, Member, Membership, NodeId, Snapshot, StoredMembership, Types, Vote,
};
pub use records::{decode_entry, encode_entry};
pub use recovery::Survivor;
pub use snapshot::{SnapshotData, StateRecord};
pub use state_machine::{AppliedBatch, ApplyObserver, StateMachine};
pub use view::View;
