//! Atomic writes to RocksDB.

use std::io;
use std::ops::Range;

use base::engine::Batch;
use rocksdb::{ColumnFamily, ErrorKind, WriteBatch, WriteOptions};

use crate::engine::handle::Handle;
use crate::engine::integrity::explain;

pub struct RocksBatch<'a> {
    handle: &'a Handle,
    main_family: &'a ColumnFamily,
    batch: WriteBatch,
}

impl<'a> RocksBatch<'a> {
    pub fn new(handle: &'a Handle, bytes: usize) -> Self {
        Self { handle, main_family: handle.main_family(), batch: WriteBatch::with_capacity_bytes(bytes) }
    }
}

impl Batch for RocksBatch<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) {
        self.batch.put_cf(self.handle.history_of(key).unwrap_or(self.main_family), key, value);
    }

    fn delete(&mut self, key: &[u8]) {
        for family in self.handle.history_of(key).into_iter().chain([self.main_family]) {
            self.batch.delete_cf(family, key);
        }
    }

    fn delete_range(&mut self, range: Range<Vec<u8>>) {
        for family in self.handle.history_in(&range).chain([self.main_family]) {
            self.batch.delete_range_cf(family, &range.start, &range.end);
        }
    }

    fn write(self: Box<Self>) -> io::Result<()> {
        let Self { handle, batch, .. } = *self;
        let mut options = WriteOptions::default();
        options.disable_wal(!handle.is_format_1());
        options.set_no_slowdown(!handle.may_block);
        let has_written = handle.unless_failed(|| match handle.rocks().write_opt(batch, &options) {
            Err(error) if error.kind() == ErrorKind::Incomplete && !handle.may_block => Ok(false),
            written => written.map(|()| true).map_err(explain),
        })?;
        has_written.then_some(()).ok_or(io::ErrorKind::WouldBlock.into())
    }
}
