use std::io;
use std::path::Path;
use std::sync::Arc;

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType, Options,
    WriteBatch,
};
use serde::de::DeserializeOwned;

use super::codec;

const LOG_FAMILY: &str = "log";
const STATE_FAMILY: &str = "state";

const BLOCK_CACHE_BYTES: usize = 32 << 20;
const MEMTABLE_BYTES: usize = 16 << 20;
/// Room for a slow flush: a stall in either family stops all writes.
const MEMTABLES_MAX: i32 = 4;
const WAL_BYTES_MAX: u64 = 128 << 20;
const OPEN_FILES_MAX: i32 = 512;
const INFO_LOGS_MAX: usize = 4;
const INFO_LOG_BYTES_MAX: usize = 8 << 20;

/// A handle on a node's RocksDB. Its methods, and those of what it returns, may wait for the disk.
#[derive(Clone)]
pub struct Database(Arc<DB>);

impl Database {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.set_max_total_wal_size(WAL_BYTES_MAX);
        options.set_max_open_files(OPEN_FILES_MAX);
        options.set_keep_log_file_num(INFO_LOGS_MAX);
        options.set_max_log_file_size(INFO_LOG_BYTES_MAX);
        // It spins, which on a small machine takes the core from the writer it waits for.
        options.set_enable_write_thread_adaptive_yield(false);

        let cache = Cache::new_lru_cache(BLOCK_CACHE_BYTES);
        let families =
            [LOG_FAMILY, STATE_FAMILY].map(|name| ColumnFamilyDescriptor::new(name, family_options(&cache)));
        let db = DB::open_cf_descriptors(&options, path, families).map_err(io::Error::other)?;
        Ok(Self(Arc::new(db)))
    }

    /// Makes every earlier write durable. After a failure the kernel may have dropped the data, so
    /// the caller must stop the node rather than try again.
    pub fn sync(&self) -> io::Result<()> {
        self.0.flush_wal(true).map_err(io::Error::other)
    }

    pub(super) fn write(&self, batch: WriteBatch) -> io::Result<()> {
        self.0.write(batch).map_err(io::Error::other)
    }

    pub(super) fn rocks(&self) -> &DB {
        &self.0
    }

    /// What is this node's own: its identity, vote and log.
    pub(super) fn log_family(&self) -> &ColumnFamily {
        self.family(LOG_FAMILY)
    }

    /// What is the same on all nodes.
    pub(super) fn state_family(&self) -> &ColumnFamily {
        self.family(STATE_FAMILY)
    }

    pub(super) fn log_record<T: DeserializeOwned>(&self, key: &[u8]) -> io::Result<Option<T>> {
        let bytes = self.0.get_pinned_cf(self.log_family(), key).map_err(io::Error::other)?;
        bytes.map(|bytes| codec::decode(&bytes)).transpose()
    }

    fn family(&self, name: &str) -> &ColumnFamily {
        self.0.cf_handle(name).expect("`open` made both families")
    }
}

fn family_options(cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(MEMTABLES_MAX);
    options
}
