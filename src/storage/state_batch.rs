use std::io;

use rocksdb::WriteBatch;
use serde::Serialize;

use super::keys::{self, Generation};
use super::{Database, codec};
use crate::domain::Edit;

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

    pub fn edit(&mut self, Edit { change, content }: &Edit) {
        if let Some(before) = &change.before {
            self.delete(&keys::content(before.version));
        }
        match change.after.as_ref().zip(content.as_ref()) {
            Some((config, content)) => {
                self.put(&keys::config(&change.key), config);
                self.put(&keys::content(config.version), content);
            }
            None => self.delete(&keys::config(&change.key)),
        }
    }

    pub fn put(&mut self, key: &[u8], record: &impl Serialize) {
        self.batch.put_cf(self.database.state_family(), self.generation.key(key), codec::encode(record));
    }

    fn delete(&mut self, key: &[u8]) {
        self.batch.delete_cf(self.database.state_family(), self.generation.key(key));
    }

    pub fn write(self) -> io::Result<()> {
        self.database.write(self.batch)
    }
}
