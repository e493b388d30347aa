//! Atomic writes to the state.

use std::io;

use base::codec;
use base::engine::{Batch, Engine};
use serde::Serialize;

use crate::generation::{Generation, LIVE_GENERATION};

const USUAL_BYTES_MAX: usize = 32 << 10;

/// Writes to one generation of the state, which take effect together.
pub struct StateBatch<'a> {
    generation: Generation,
    batch: Box<dyn Batch + 'a>,
    /// These buffers are reused, to save two allocations for each record.
    key: Vec<u8>,
    encoded: Vec<u8>,
}

impl<'a> StateBatch<'a> {
    pub fn new(engine: &'a dyn Engine, generation: Generation) -> Self {
        Self { generation, batch: engine.batch(USUAL_BYTES_MAX), key: Vec::new(), encoded: Vec::new() }
    }

    /// Stores `record`, or deletes what is stored if there is none.
    pub fn set(&mut self, key: &[u8], record: Option<&impl Serialize>) {
        match record {
            Some(record) => self.put(key, record),
            None => self.delete(key),
        }
    }

    pub fn put(&mut self, key: &[u8], record: &impl Serialize) {
        codec::encode_into(record, &mut self.encoded);
        self.generation.key_into(key, &mut self.key);
        self.batch.put(&self.key, &self.encoded);
    }

    pub fn put_encoded(&mut self, key: &[u8], value: &[u8]) {
        self.batch.put(&self.generation.key(key), value);
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.batch.delete(&self.generation.key(key));
    }

    /// Deletes the keys from `start` up to, but not including, `end`.
    pub fn delete_range(&mut self, start: &[u8], end: &[u8]) {
        let [start, end] = [start, end].map(|key| self.generation.key(key));
        self.batch.delete_range(start..end);
    }

    /// Makes `next` the live generation, and the one that the rest of the batch goes to.
    pub fn switch_to(&mut self, next: Generation) {
        self.batch.put(LIVE_GENERATION, &codec::encode(&next));
        self.delete_all();
        self.generation = next;
    }

    pub fn delete_all(&mut self) {
        let (start, end) = self.generation.bounds();
        self.batch.delete_range(start..end);
    }

    pub fn write(self) -> io::Result<()> {
        self.batch.write()
    }
}
