use std::io;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use rocksdb::properties::TOTAL_SST_FILES_SIZE;
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType, DBRecoveryMode,
    ErrorKind, Options, WriteBatch,
};
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;

use super::codec;
use super::sync_mark::SyncMark;

const LOG_FAMILY: &str = "log";
const STATE_FAMILY: &str = "state";

const BLOCK_CACHE_BYTES: usize = 32 << 20;
const MEMTABLE_BYTES: usize = 16 << 20;
/// Room for a slow flush: a stall in either family stops all writes.
const MEMTABLES_MAX: i32 = 4;
const FIRST_LEVEL_BYTES: u64 = 32 << 20;
const TABLE_BYTES: u64 = 16 << 20;
const TABLE_WRITE_BYTES: u64 = 1 << 20;
const WAL_BYTES_MAX: u64 = 128 << 20;
const OPEN_FILES_MAX: i32 = 512;
const INFO_LOGS_MAX: usize = 4;
const INFO_LOG_BYTES_MAX: usize = 8 << 20;

/// A handle on a node's RocksDB. Its methods, and those of what it returns, may wait for the disk.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    rocks: DB,
    /// Its lock also keeps one sync from passing while another fails.
    mark: Mutex<SyncMark>,
    failure: SetOnce<String>,
    /// Held from a write to the state until the sinks have been told of it.
    applying: Mutex<()>,
}

impl Database {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mark, cache) = (SyncMark::open(path)?, Cache::new_lru_cache(BLOCK_CACHE_BYTES));
        let families = || {
            [(LOG_FAMILY, family_options(&cache)), (STATE_FAMILY, state_options(&cache))]
                .map(|(name, options)| ColumnFamilyDescriptor::new(name, options))
        };
        let check = |rocks: Result<DB, rocksdb::Error>| match rocks.map_err(explain)? {
            rocks if rocks.latest_sequence_number() >= mark.read()? => Ok(rocks),
            _ => Err(damaged("its write-ahead log lacks records that were synced")),
        };

        let (whole, up_to_flaw) =
            (options(DBRecoveryMode::AbsoluteConsistency), options(DBRecoveryMode::PointInTime));
        let rocks = match DB::open_cf_descriptors(&whole, path, families()) {
            Err(error) if error.kind() == ErrorKind::Corruption => {
                // Opening for writes deletes all that follows the flaw, so first see that it may go.
                check(DB::open_cf_descriptors_read_only(&up_to_flaw, path, families(), false))?;
                check(DB::open_cf_descriptors(&up_to_flaw, path, families()))?
            }
            opened => check(opened)?,
        };
        Ok(Self(Arc::new(Shared {
            rocks,
            mark: Mutex::new(mark),
            failure: SetOnce::new(),
            applying: Mutex::default(),
        })))
    }

    /// Makes every earlier write durable.
    pub fn sync(&self) -> io::Result<()> {
        let mark = self.0.mark.lock();
        let sequence = self.rocks().latest_sequence_number();
        self.unless_failed(|| {
            self.rocks().flush_wal(true).map_err(explain).and_then(|()| mark.write(sequence))
        })
    }

    /// Returns once the database can no longer be trusted, and the node must stop.
    pub async fn failure(&self) -> io::Error {
        io::Error::other(self.0.failure.wait().await.clone())
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(self.rocks().path())?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    /// Runs `work` while the state stands still, and its sinks have been told of all of it. That holds
    /// up apply, so it must be short.
    pub fn between_applies<T>(&self, work: impl FnOnce() -> T) -> T {
        let _alone = self.0.applying.lock();
        work()
    }

    pub fn table_bytes(&self) -> u64 {
        let bytes = |family| self.rocks().property_int_value_cf(family, TOTAL_SST_FILES_SIZE).ok().flatten();
        [self.log_family(), self.state_family()].into_iter().filter_map(bytes).sum()
    }

    /// How often RocksDB has slowed or stopped writes since it was opened.
    pub fn stalls(&self) -> u64 {
        let report =
            |family| self.rocks().property_value_cf(family, "rocksdb.cf-write-stall-stats").ok().flatten();
        [self.log_family(), self.state_family()]
            .into_iter()
            .filter_map(report)
            .map(|report| count_stalls(&report))
            .sum()
    }

    pub(super) fn write(&self, batch: WriteBatch) -> io::Result<()> {
        self.unless_failed(|| self.rocks().write(batch).map_err(explain))
    }

    /// A read may fail for a passing cause, such as too many open files. Only damage is final.
    pub(super) fn read_error(&self, error: rocksdb::Error) -> io::Error {
        if error.kind() == ErrorKind::Corruption { self.fail(explain(error)) } else { explain(error) }
    }

    pub(super) fn rocks(&self) -> &DB {
        &self.0.rocks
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
        let bytes =
            self.rocks().get_pinned_cf(self.log_family(), key).map_err(|error| self.read_error(error))?;
        bytes.map(|bytes| codec::decode(&bytes)).transpose()
    }

    fn family(&self, name: &str) -> &ColumnFamily {
        self.rocks().cf_handle(name).expect("`open` made both families")
    }

    /// After one failure the kernel may have dropped data, and a second try could pass without it.
    fn unless_failed(&self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self.0.failure.get() {
            Some(cause) => Err(io::Error::other(cause.clone())),
            None => change().map_err(|error| self.fail(error)),
        }
    }

    fn fail(&self, error: io::Error) -> io::Error {
        self.0.failure.set(error.to_string()).ok();
        error
    }
}

/// The report lists `name: count` by cause, and then the totals.
fn count_stalls(report: &str) -> u64 {
    let words = report.split([' ', ',', '\n']).tuple_windows();
    let totals = words.filter(|(name, _)| ["total-delays:", "total-stops:"].contains(name));
    totals.filter_map(|(_, count)| count.parse::<u64>().ok()).sum()
}

fn explain(error: rocksdb::Error) -> io::Error {
    match error.kind() {
        ErrorKind::Corruption => damaged(error),
        _ => {
            io::Error::other(format!("{error}; check the disk and its free space, and start the node again"))
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "the database is damaged ({cause}); if a majority of the cluster is well, move the data directory away and start the node again, which then copies their data; if not, see \"When a disk fails\" in docs/running.md"
    ))
}

fn options(recovery: DBRecoveryMode) -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    options.set_wal_recovery_mode(recovery);
    // A whole table that goes to the disk at once holds up the syncs of the log.
    options.set_bytes_per_sync(TABLE_WRITE_BYTES);
    options.set_max_total_wal_size(WAL_BYTES_MAX);
    options.set_max_open_files(OPEN_FILES_MAX);
    options.set_keep_log_file_num(INFO_LOGS_MAX);
    options.set_max_log_file_size(INFO_LOG_BYTES_MAX);
    // It spins, which on a small machine takes the core from the writer it waits for.
    options.set_enable_write_thread_adaptive_yield(false);
    options
}

fn family_options(cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(MEMTABLES_MAX);
    options
}

fn state_options(cache: &Cache) -> Options {
    let mut options = family_options(cache);
    // What a flush writes is soon rewritten, and compressed then.
    options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
    // Each compaction of flushed tables rewrites all of the first level. Below it, tables of content
    // and history move down as they are, since their keys only grow.
    options.set_max_bytes_for_level_base(FIRST_LEVEL_BYTES);
    options.set_target_file_size_base(TABLE_BYTES);
    // Most configs have no variants, and most namespaces no quota.
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.01);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_are_read_from_what_rocksdb_reports() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::open(dir.path()).unwrap();
        let report = database.rocks().property_value("rocksdb.cf-write-stall-stats").unwrap().unwrap();
        assert_eq!((database.stalls(), count_stalls(&report.replace(": 0", ": 3"))), (0, 6), "{report}");
    }
}
