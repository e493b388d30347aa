//! A snapshot is the raw records of a view. Building one copies nothing, and it moves in chunks.

use std::io;

use super::keys::Generation;
use super::raft_types::SnapshotMeta;
use super::state_batch::StateBatch;
use super::{Database, Snapshot, View};

/// A chunk ends with the record that takes it past this.
const CHUNK_BYTES_MAX: usize = 1 << 20;

/// A record of any kind, as stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateRecord {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub enum SnapshotData {
    /// A node's state, to be read.
    Export(Export),
    /// Another node's state, already copied into this database.
    Staged(Staging),
}

pub struct Export {
    view: View,
    resume_at: Vec<u8>,
}

impl Export {
    /// The next records, or none at the end.
    pub fn next_chunk(&mut self) -> io::Result<Vec<StateRecord>> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        for record in self.view.records_from(&self.resume_at) {
            let record = record?;
            bytes += record.key.len() + record.value.len();
            chunk.push(record);
            if bytes >= CHUNK_BYTES_MAX {
                break;
            }
        }
        if let Some(last) = chunk.last() {
            self.resume_at = [&last.key[..], &[0]].concat();
        }
        Ok(chunk)
    }
}

impl View {
    pub(super) fn into_snapshot(self) -> io::Result<Snapshot> {
        Ok(Snapshot { meta: self.meta()?, snapshot: SnapshotData::Export(self.into_export()) })
    }

    pub(super) fn into_export(self) -> Export {
        Export { view: self, resume_at: Vec::new() }
    }
}

/// The next generation of the state, invisible until it is installed. There is room for one.
#[derive(Clone)]
pub struct Staging {
    database: Database,
    generation: Generation,
}

impl Database {
    pub fn begin_staging(&self) -> io::Result<Staging> {
        Ok(Staging { generation: self.discard_staging()?, database: self.clone() })
    }

    /// Frees what a failed transfer or a crash left of the next generation. If a restore has
    /// overtaken the transfer, that is now the previous one.
    pub fn discard_staging(&self) -> io::Result<Generation> {
        // An install must not make the next generation live between the look and the deletion.
        self.between_applies(|| {
            let live = self.view()?.generation();
            live.previous().into_iter().chain([live.next()]).try_for_each(|unused| self.discard(unused))?;
            Ok(live.next())
        })
    }

    pub(super) fn discard(&self, generation: Generation) -> io::Result<()> {
        if self.view_of(generation).records_from(&[]).next().is_none() {
            return Ok(());
        }
        let mut batch = StateBatch::new(self, generation);
        batch.delete_all();
        batch.write()
    }
}

impl Staging {
    pub fn add(&self, chunk: &[StateRecord]) -> io::Result<()> {
        let mut batch = StateBatch::new(&self.database, self.generation);
        chunk.iter().for_each(|record| batch.put_encoded(&record.key, &record.value));
        batch.write()
    }

    pub fn into_snapshot(self) -> io::Result<Snapshot> {
        Ok(Snapshot {
            meta: self.database.view_of(self.generation).meta()?,
            snapshot: SnapshotData::Staged(self),
        })
    }

    /// Makes this generation the live one, in one durable step. The chunks precede that step in
    /// the write-ahead log, so no crash keeps it without them.
    pub(super) fn replace(self, live: Generation, expected: &SnapshotMeta) -> io::Result<()> {
        if self.database.view_of(self.generation).meta()? != *expected {
            return Err(io::Error::other("the staged snapshot is gone, so the node keeps its old state"));
        }
        let mut batch = StateBatch::new(&self.database, live);
        batch.switch_to(self.generation);
        batch.write()?;
        self.database.sync()
    }
}

impl SnapshotData {
    pub(super) fn stage_in(self, database: &Database) -> io::Result<Staging> {
        let mut export = match self {
            Self::Staged(staging) => return Ok(staging),
            Self::Export(export) => export,
        };
        let staging = database.begin_staging()?;
        loop {
            match export.next_chunk()? {
                chunk if chunk.is_empty() => return Ok(staging),
                chunk => staging.add(&chunk)?,
            }
        }
    }
}
