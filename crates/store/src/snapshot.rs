//! Reads the whole state in chunks, for a snapshot or a backup.

use std::io;

use base::engine::KeyValue;
use raft::{SnapshotMeta, SnapshotReader};

use crate::view::StateView;

/// A chunk ends with the record that takes it past this size.
const CHUNK_BYTES_MAX: usize = 1 << 20;

pub struct ChunkReader {
    view: StateView,
    resume_at: Vec<u8>,
}

impl ChunkReader {
    pub fn new(view: StateView) -> Self {
        Self { view, resume_at: Vec::new() }
    }
}

impl SnapshotReader for ChunkReader {
    fn meta(&self) -> io::Result<SnapshotMeta> {
        self.view.meta()
    }

    fn revision(&self) -> io::Result<u64> {
        Ok(self.view.counters()?.revision.0)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<KeyValue>> {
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
