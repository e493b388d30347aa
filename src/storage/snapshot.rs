//! A snapshot is the raw records of a view. Building one copies nothing, and it moves in chunks.

use std::io;

use rocksdb::WriteBatch;

use super::keys::{self, Generation};
use super::{Database, Snapshot, View, codec};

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
        Ok(Snapshot {
            meta: self.meta()?,
            snapshot: SnapshotData::Export(Export { view: self, resume_at: Vec::new() }),
        })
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

    /// Frees what a failed transfer or a crash left of the next generation.
    pub fn discard_staging(&self) -> io::Result<Generation> {
        let generation = self.view()?.generation().next();
        if self.view_of(generation).records_from(&[]).next().is_some() {
            let mut batch = WriteBatch::default();
            self.delete_generation(&mut batch, generation);
            self.write(batch)?;
        }
        Ok(generation)
    }

    fn delete_generation(&self, batch: &mut WriteBatch, generation: Generation) {
        let (start, end) = generation.bounds();
        batch.delete_range_cf(self.state_family(), start, end);
    }
}

impl Staging {
    pub fn add(&self, chunk: &[StateRecord]) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        for record in chunk {
            batch.put_cf(self.database.state_family(), self.generation.key(&record.key), &record.value);
        }
        self.database.write(batch)
    }

    pub fn into_snapshot(self) -> io::Result<Snapshot> {
        Ok(Snapshot {
            meta: self.database.view_of(self.generation).meta()?,
            snapshot: SnapshotData::Staged(self),
        })
    }

    /// Makes this generation the live one, in one durable step. The chunks precede that step in
    /// the write-ahead log, so no crash keeps it without them.
    pub(super) fn replace(self, live: Generation) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        batch.put_cf(self.database.state_family(), keys::LIVE_GENERATION, codec::encode(&self.generation));
        self.database.delete_generation(&mut batch, live);
        self.database.write(batch)?;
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
