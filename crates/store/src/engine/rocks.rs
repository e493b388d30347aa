//! The handle on RocksDB, through which all reads, writes and syncs go.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use base::engine::{Batch, Cursor, Engine, EngineSnapshot, EngineStats, KeyValue, Lineage, Order, Records};
use itertools::Itertools;
use parking_lot::Mutex;
use raft::{LocalStorage, OldLog};
use rocksdb::properties::{CUR_SIZE_ALL_MEM_TABLES, TOTAL_SST_FILES_SIZE};
use rocksdb::{
    ColumnFamily, CompactOptions, DB, ErrorKind, IteratorMode, ReadOptions, ReadTier, WriteBatch,
    WriteOptions,
};
use tokio::sync::SetOnce;

use crate::engine::integrity::{Inspection, explain};
use crate::engine::options::{LOG_FAMILY, STATE_FAMILY};
use crate::engine::watermark::WatermarkFile;
use crate::engine::{integrity, options};
use crate::format::Format;

/// In format 1 a flush also begins a write-ahead log, for which RocksDB sets this much space aside.
const NEW_WAL_BYTES: u64 = 20 << 20;
/// This covers what is written during a flush, and the manifest.
const FLUSH_MARGIN_BYTES: u64 = 4 << 20;

/// A seek costs about as much as this many steps over small records.
const STEPS_PER_SEEK: usize = 8;
const SMALL_RECORD_BYTES: usize = 4 << 10;

/// One column family of a database.
#[derive(Clone)]
pub struct RocksEngine {
    database: Arc<Database>,
    family: &'static str,
    may_block: bool,
}

struct Database {
    rocks: DB,
    is_format_1: AtomicBool,
    /// `None` if the database is open for reads only. The lock also keeps one sync from succeeding while
    /// another fails.
    watermark: Mutex<Option<WatermarkFile>>,
    log_sequence: OnceLock<Box<dyn Fn() -> u64 + Send + Sync>>,
    failure: SetOnce<String>,
}

impl RocksEngine {
    /// Makes a database in an empty directory.
    pub(crate) fn create(path: &Path, format: Format) -> io::Result<Arc<Self>> {
        let mut options = options::database();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        drop(DB::open_cf(&options, path, options::family_names(format)).map_err(explain)?);
        Self::open(path, format, &Inspection::default())
    }

    /// Changes nothing. The engine that it returns is open for reads only.
    pub(crate) fn inspect(path: &Path, format: Format) -> io::Result<(Arc<Self>, Inspection)> {
        integrity::inspect(path, format).map(|(rocks, found)| (Self::new(rocks, format, None), found))
    }

    /// Accepts any loss that was `found`. The watermark shows that loss until the next sync.
    pub(crate) fn open(path: &Path, format: Format, found: &Inspection) -> io::Result<Arc<Self>> {
        let mut before = found.watermark;
        if found.lost_tail.is_some() {
            before.sequence = u64::MAX;
        }
        let mut watermark = WatermarkFile::open(path, before, found.is_copy)?;
        let has_log = integrity::has_log_family(path)?;
        let families = options::families(if has_log { Format::One } else { format });
        let mut rocks = DB::open_cf_descriptors(&options::database(), path, families).map_err(explain)?;
        if has_log && format > Format::One {
            rocks.drop_cf(LOG_FAMILY).map_err(explain)?;
        }
        watermark.follow_new_manifest()?;
        Ok(Self::new(rocks, format, Some(watermark)))
    }

    /// Whether the database holds a log of format 1. It changes nothing.
    pub(crate) fn holds_log(path: &Path) -> bool {
        // A node that has raised its format keeps the emptied family until its next start.
        DB::open_cf_for_read_only(&options::database(), path, [LOG_FAMILY], false).is_ok_and(|rocks| {
            rocks
                .cf_handle(LOG_FAMILY)
                .is_some_and(|log| rocks.iterator_cf(log, IteratorMode::Start).next().is_some())
        })
    }

    /// Copies a closed database into an empty directory. Tables never change, so those are only linked.
    pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
        for file in fs::read_dir(from)? {
            let (file, name) = file.map(|file| (file.path(), file.file_name()))?;
            match file.extension().is_some_and(|extension| extension == "sst") {
                true => fs::hard_link(file, to.join(name))?,
                false => _ = fs::copy(file, to.join(name))?,
            }
        }
        Ok(())
    }

    fn new(rocks: DB, format: Format, watermark: Option<WatermarkFile>) -> Arc<Self> {
        let is_format_1 = (format == Format::One).into();
        let database = Database {
            rocks,
            is_format_1,
            watermark: watermark.into(),
            log_sequence: OnceLock::new(),
            failure: SetOnce::new(),
        };
        Arc::new(Self { database: database.into(), family: STATE_FAMILY, may_block: true })
    }

    /// Returns `None` in any later format.
    pub(crate) fn log_of_format_1(&self) -> Option<Arc<dyn OldLog>> {
        self.is_format_1().then(|| Arc::new(Self { family: LOG_FAMILY, ..self.clone() }) as _)
    }

    /// Empties the log of format 1, and writes no write-ahead log from now on. The next start drops the family.
    pub(crate) fn end_format_1(&self) -> io::Result<()> {
        let Some(log) = self.log_of_format_1() else {
            return Ok(());
        };
        let mut batch = log.batch(0);
        batch.delete_range(Vec::new()..vec![u8::MAX]);
        batch.write()?;
        self.database.is_format_1.store(false, Ordering::SeqCst);
        // On a full disk this waits for the next compaction. All that was written so far is in the write-ahead log.
        if self.can_sync()? {
            self.sync()?;
            self.database.rocks.cf_handle(LOG_FAMILY).inspect(|family| self.compact_family(family));
        }
        Ok(())
    }

    /// Has each sync note how far the log is synced, so that a start can tell a log that is older than the state.
    pub(crate) fn follow(&self, log: &LocalStorage) {
        self.database.log_sequence.get_or_init(|| Box::new(log.watch_sequence()));
    }

    fn is_format_1(&self) -> bool {
        self.database.is_format_1.load(Ordering::SeqCst)
    }

    /// Returns once the database can no longer be trusted, and the node must stop.
    pub async fn failure(&self) -> io::Error {
        io::Error::other(self.database.failure.wait().await.clone())
    }

    /// A read may fail transiently, for example with too many open files. Only corruption is fatal.
    fn read_error(&self, error: rocksdb::Error) -> io::Error {
        match error.kind() {
            ErrorKind::Corruption => self.fail(explain(error)),
            ErrorKind::Incomplete if !self.may_block => io::ErrorKind::WouldBlock.into(),
            _ => explain(error),
        }
    }

    fn read_options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.set_read_tier(if self.may_block { ReadTier::All } else { ReadTier::BlockCache });
        options
    }

    /// A scan would push the blocks that are read often out of the cache.
    fn scan_options(&self) -> ReadOptions {
        let mut options = self.read_options();
        options.fill_cache(false);
        options
    }

    fn family(&self) -> &ColumnFamily {
        self.database.rocks.cf_handle(self.family).expect("the database was opened with this family")
    }

    fn all_families(&self) -> impl Iterator<Item = &ColumnFamily> {
        [LOG_FAMILY, STATE_FAMILY].into_iter().filter_map(|name| self.database.rocks.cf_handle(name))
    }

    fn sum_of(&self, property: &rocksdb::properties::PropName) -> u64 {
        self.all_families()
            .filter_map(|family| self.database.rocks.property_int_value_cf(family, property).ok()?)
            .sum()
    }

    fn compact_family(&self, family: &ColumnFamily) {
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        self.database.rocks.compact_range_cf_opt(family, None::<&[u8]>, None::<&[u8]>, &options);
    }

    fn flush(&self) -> io::Result<()> {
        self.all_families().try_for_each(|family| self.database.rocks.flush_cf(family).map_err(explain))
    }

    fn with_watermark(&self, change: impl FnOnce(&mut WatermarkFile) -> io::Result<()>) -> io::Result<()> {
        let mut watermark = self.database.watermark.lock();
        let watermark =
            watermark.as_mut().ok_or_else(|| io::Error::other("the database is open for reads only"))?;
        self.unless_failed(|| change(watermark))
    }

    /// After one failure the kernel may have dropped the data, and a retry could succeed without it.
    fn unless_failed<T>(&self, change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match self.database.failure.get() {
            Some(cause) => Err(io::Error::other(cause.clone())),
            None => change().map_err(|error| self.fail(error)),
        }
    }

    fn fail(&self, error: io::Error) -> io::Error {
        self.database.failure.set(error.to_string()).ok();
        error
    }
}

impl OldLog for RocksEngine {
    fn last_sequence(&self) -> u64 {
        self.database.rocks.latest_sequence_number()
    }
}

impl Engine for RocksEngine {
    fn snapshot(self: Arc<Self>) -> Arc<dyn EngineSnapshot> {
        Arc::new(RocksSnapshot::new(self, |engine| engine.database.rocks.snapshot()))
    }

    fn non_blocking(&self) -> Option<Arc<dyn Engine>> {
        (!self.is_format_1()).then(|| Arc::new(Self { may_block: false, ..self.clone() }) as _)
    }

    fn batch(&self, bytes: usize) -> Box<dyn Batch + '_> {
        Box::new(RocksBatch {
            engine: self,
            family: self.family(),
            batch: WriteBatch::with_capacity_bytes(bytes),
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.with_watermark(|watermark| {
            if !self.is_format_1() {
                let logged = self.database.log_sequence.get().map_or(0, |sequence| sequence());
                return self.flush().and_then(|()| watermark.advance(logged));
            }
            let sequence = self.last_sequence();
            self.database.rocks.flush_wal(true).map_err(explain).and_then(|()| watermark.advance(sequence))
        })
    }

    fn can_sync(&self) -> io::Result<bool> {
        let new_wal_bytes = if self.is_format_1() { NEW_WAL_BYTES } else { 0 };
        Ok(self.free_bytes()? >= self.sum_of(CUR_SIZE_ALL_MEM_TABLES) + new_wal_bytes + FLUSH_MARGIN_BYTES)
    }

    fn lineage(&self) -> Lineage {
        self.database.watermark.lock().as_ref().map(WatermarkFile::lineage).unwrap_or_default()
    }

    fn set_lineage(&self, lineage: Lineage) -> io::Result<()> {
        self.with_watermark(|watermark| watermark.set_lineage(lineage))
    }

    fn compact(&self) -> io::Result<()> {
        self.flush()?;
        self.all_families().for_each(|family| self.compact_family(family));
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(self.database.rocks.path())?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    fn stats(&self) -> EngineStats {
        let report =
            |family| self.database.rocks.property_value_cf(family, "rocksdb.cf-write-stall-stats").ok()?;
        EngineStats {
            table_bytes: self.sum_of(TOTAL_SST_FILES_SIZE),
            stalls: self.all_families().filter_map(report).map(|report| count_stalls(&report)).sum(),
        }
    }
}

struct RocksBatch<'a> {
    engine: &'a RocksEngine,
    family: &'a ColumnFamily,
    batch: WriteBatch,
}

impl Batch for RocksBatch<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) {
        self.batch.put_cf(self.family, key, value);
    }

    fn delete(&mut self, key: &[u8]) {
        self.batch.delete_cf(self.family, key);
    }

    fn delete_range(&mut self, range: Range<Vec<u8>>) {
        self.batch.delete_range_cf(self.family, range.start, range.end);
    }

    fn write(self: Box<Self>) -> io::Result<()> {
        let Self { engine, batch, .. } = *self;
        let mut options = WriteOptions::default();
        options.disable_wal(!engine.is_format_1());
        options.set_no_slowdown(!engine.may_block);
        let has_written =
            engine.unless_failed(|| match engine.database.rocks.write_opt(batch, &options) {
                Err(error) if error.kind() == ErrorKind::Incomplete && !engine.may_block => Ok(false),
                written => written.map(|()| true).map_err(explain),
            })?;
        has_written.then_some(()).ok_or(io::ErrorKind::WouldBlock.into())
    }
}

type BorrowedSnapshot<'a> = rocksdb::Snapshot<'a>;

self_cell::self_cell!(
    struct RocksSnapshot {
        owner: Arc<RocksEngine>,
        #[covariant]
        dependent: BorrowedSnapshot,
    }
);

impl EngineSnapshot for RocksSnapshot {
    fn get(&self, key: &[u8]) -> io::Result<Option<Box<dyn AsRef<[u8]> + '_>>> {
        let engine = self.borrow_owner();
        let value = self.borrow_dependent().get_pinned_cf_opt(engine.family(), key, engine.read_options());
        Ok(value.map_err(|error| engine.read_error(error))?.map(|value| Box::new(value) as _))
    }

    fn scan(&self, range: Range<Vec<u8>>, order: Order) -> Records<'_> {
        let (engine, mut options) = (self.borrow_owner(), self.borrow_owner().scan_options());
        options.set_iterate_range(range);
        let from = if order == Order::Ascending { IteratorMode::Start } else { IteratorMode::End };
        Box::new(self.borrow_dependent().iterator_cf_opt(engine.family(), options, from).map(|record| {
            let (key, value) = record.map_err(|error| engine.read_error(error))?;
            Ok(KeyValue { key: key.into(), value: value.into() })
        }))
    }

    fn cursor(&self) -> Box<dyn Cursor + '_> {
        let engine = self.borrow_owner();
        Box::new(RocksCursor {
            engine,
            raw: self.borrow_dependent().raw_iterator_cf_opt(engine.family(), engine.scan_options()),
        })
    }
}

struct RocksCursor<'a> {
    engine: &'a RocksEngine,
    raw: rocksdb::DBRawIterator<'a>,
}

impl Cursor for RocksCursor<'_> {
    fn get(&mut self, wanted: &[u8]) -> io::Result<Option<&[u8]>> {
        for _ in 0..STEPS_PER_SEEK {
            if self.raw.item().is_some_and(|(key, value)| key < wanted && value.len() <= SMALL_RECORD_BYTES) {
                self.raw.next();
            }
        }
        if self.raw.key() != Some(wanted) {
            self.raw.seek(wanted);
        }
        self.raw.status().map_err(|error| self.engine.read_error(error))?;
        Ok(self.raw.item().filter(|(key, _)| *key == wanted).map(|(_, value)| value))
    }
}

/// The report lists `name: count` by cause, and then the totals.
fn count_stalls(report: &str) -> u64 {
    let words = report.split([' ', ',', '\n']).tuple_windows();
    let totals = words.filter(|(name, _)| ["total-delays:", "total-stops:"].contains(name));
    totals.filter_map(|(_, count)| count.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_are_read_from_what_rocksdb_reports() {
        let dir = tempfile::tempdir().unwrap();
        let database = RocksEngine::create(dir.path(), Format::LATEST).unwrap();
        let report = database.database.rocks.property_value("rocksdb.cf-write-stall-stats").unwrap().unwrap();
        assert_eq!(
            (database.stats().stalls, count_stalls(&report.replace(": 0", ": 3"))),
            (0, 6),
            "{report}"
        );
    }
}
