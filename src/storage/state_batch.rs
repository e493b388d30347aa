use std::io;

use rocksdb::WriteBatch;
use serde::Serialize;

use super::keys::Generation;
use super::{Database, codec};

/// Writes to one generation of the state, which take effect together.
pub struct StateBatch<'a> {
    database: &'a Database,
    generation: Generation,
    batch: WriteBatch,
}

impl<'a> StateBatch<'a> {
    pub fn new(database: &'a Database, generation: Generation) -> Self {
        Self { database, generation, batch: WriteBatch::default() }
    }

    /// Stores `record`, or deletes what is stored if there is none.
    pub fn set(&mut self, key: &[u8], record: Option<&impl Serialize>) {
        match record {
            Some(record) => self.put(key, record),
            None => self.delete(key),
        }
    }

    pub fn put(&mut self, key: &[u8], record: &impl Serialize) {
        self.batch.put_cf(self.database.state_family(), self.generation.key(key), codec::encode(record));
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.batch.delete_cf(self.database.state_family(), self.generation.key(key));
    }

    pub fn write(self) -> io::Result<()> {
        self.database.write(self.batch)
    }
}
