//! The handle on RocksDB, through which all reads, writes and syncs go.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use base::engine::{
    Batch, Cursor, Engine, EngineSnapshot, EngineStats, Family, KeyValue, Lineage, Order, Records,
};
use itertools::Itertools;
use parking_lot::Mutex;
use rocksdb::properties::{CUR_SIZE_ALL_MEM_TABLES, LIVE_SST_FILES_SIZE, TOTAL_SST_FILES_SIZE};
use rocksdb::{ColumnFamily, CompactOptions, DB, ErrorKind, IteratorMode, ReadOptions, WriteBatch};
use tokio::sync::SetOnce;

use crate::engine::integrity::{Damage, Inspection, explain};
use crate::engine::options::FAMILIES;
use crate::engine::watermark::{Watermark, WatermarkFile};
use crate::engine::{integrity, options};

/// A flush also begins a write-ahead log, for which RocksDB sets this much space aside.
const NEW_WAL_BYTES: u64 = 24 << 20;

/// A seek costs about as much as this many steps over small records.
const STEPS_PER_SEEK: usize = 8;
const SMALL_RECORD_BYTES: usize = 4 << 10;

pub struct RocksEngine {
    rocks: DB,
    /// `None` if the database is open for reads only. The lock also keeps one sync from succeeding while
    /// another fails.
    watermark: Mutex<Option<WatermarkFile>>,
    failure: SetOnce<String>,
}

impl RocksEngine {
    /// Makes a database in an empty directory. If it finds [`Damage`] in any other, it changes nothing.
    pub fn open(path: &Path) -> io::Result<Arc<Self>> {
        if fs::read_dir(path)?.next().is_none() {
            create(path)?;
        }
        let Inspection { rocks, watermark, is_copy, lost_tail } = integrity::inspect(path)?;
        drop(rocks);
        match lost_tail {
            Some(damage) => Err(io::Error::other(damage)),
            None => Self::open_for_writes(path, watermark, is_copy),
        }
    }

    /// Changes nothing. Also returns why the last writes may be lost, if they may.
    pub fn open_read_only(path: &Path) -> io::Result<(Arc<Self>, Option<Damage>)> {
        let Inspection { rocks, lost_tail, .. } = integrity::inspect(path)?;
        Ok((Self::new(rocks, None), lost_tail))
    }

    /// Drops all that follows an error in the write-ahead log. The watermark shows the loss until the next
    /// sync, so no node starts on the database if the caller is interrupted.
    pub fn open_accepting_loss(path: &Path) -> io::Result<Arc<Self>> {
        let Inspection { rocks, mut watermark, is_copy, lost_tail } = integrity::inspect(path)?;
        drop(rocks);
        if lost_tail.is_some() {
            watermark.sequence = u64::MAX;
        }
        Self::open_for_writes(path, watermark, is_copy)
    }

    fn open_for_writes(path: &Path, found: Watermark, is_copy: bool) -> io::Result<Arc<Self>> {
        let mut watermark = WatermarkFile::open(path, found, is_copy)?;
        let rocks =
            DB::open_cf_descriptors(&options::database(), path, options::families()).map_err(explain)?;
        watermark.follow_new_manifest()?;
        Ok(Self::new(rocks, Some(watermark)))
    }

    fn new(rocks: DB, watermark: Option<WatermarkFile>) -> Arc<Self> {
        Arc::new(Self { rocks, watermark: Mutex::new(watermark), failure: SetOnce::new() })
    }

    /// Returns once the database can no longer be trusted, and the node must stop.
    pub async fn failure(&self) -> io::Error {
        io::Error::other(self.failure.wait().await.clone())
    }

    /// A read may fail transiently, for example with too many open files. Only corruption is fatal.
    fn read_error(&self, error: rocksdb::Error) -> io::Error {
        if error.kind() == ErrorKind::Corruption { self.fail(explain(error)) } else { explain(error) }
    }

    fn family(&self, family: Family) -> &ColumnFamily {
        self.rocks.cf_handle(FAMILIES[family as usize]).expect("`open` made both families")
    }

    fn sum_of(&self, families: &[Family], property: &rocksdb::properties::PropName) -> u64 {
        families
            .iter()
            .filter_map(|family| self.rocks.property_int_value_cf(self.family(*family), property).ok()?)
            .sum()
    }

    fn with_watermark(&self, change: impl FnOnce(&mut WatermarkFile) -> io::Result<()>) -> io::Result<()> {
        let mut watermark = self.watermark.lock();
        let watermark =
            watermark.as_mut().ok_or_else(|| io::Error::other("the database is open for reads only"))?;
        self.unless_failed(|| change(watermark))
    }

    /// After one failure the kernel may have dropped the data, and a retry could succeed without it.
    fn unless_failed(&self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self.failure.get() {
            Some(cause) => Err(io::Error::other(cause.clone())),
            None => change().map_err(|error| self.fail(error)),
        }
    }

    fn fail(&self, error: io::Error) -> io::Error {
        self.failure.set(error.to_string()).ok();
        error
    }
}

const BOTH: [Family; 2] = [Family::Log, Family::State];

impl Engine for RocksEngine {
    fn snapshot(self: Arc<Self>) -> Arc<dyn EngineSnapshot> {
        Arc::new(RocksSnapshot::new(self, |engine| engine.rocks.snapshot()))
    }

    fn batch(&self, bytes: usize) -> Box<dyn Batch + '_> {
        let families = BOTH.map(|family| self.family(family));
        Box::new(RocksBatch { engine: self, families, batch: WriteBatch::with_capacity_bytes(bytes) })
    }

    fn sync(&self) -> io::Result<()> {
        self.with_watermark(|watermark| {
            let sequence = self.last_sequence();
            self.rocks.flush_wal(true).map_err(explain).and_then(|()| watermark.advance(sequence))
        })
    }

    fn last_sequence(&self) -> u64 {
        self.rocks.latest_sequence_number()
    }

    fn lineage(&self) -> Lineage {
        self.watermark.lock().as_ref().map(WatermarkFile::lineage).unwrap_or_default()
    }

    fn set_lineage(&self, lineage: Lineage) -> io::Result<()> {
        self.with_watermark(|watermark| watermark.set_lineage(lineage))
    }

    fn compact(&self) -> io::Result<bool> {
        // A flush that runs out of space would stop the node.
        if self.free_bytes()? < self.sum_of(&BOTH, CUR_SIZE_ALL_MEM_TABLES) + NEW_WAL_BYTES {
            return Ok(false);
        }
        for family in BOTH {
            self.rocks.flush_cf(self.family(family)).map_err(explain)?;
        }
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        for family in BOTH {
            self.rocks.compact_range_cf_opt(self.family(family), None::<&[u8]>, None::<&[u8]>, &options);
        }
        Ok(true)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(self.rocks.path())?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    fn stats(&self) -> EngineStats {
        let report = |family| {
            self.rocks.property_value_cf(self.family(family), "rocksdb.cf-write-stall-stats").ok()?
        };
        EngineStats {
            log_bytes: self.sum_of(&[Family::Log], LIVE_SST_FILES_SIZE),
            table_bytes: self.sum_of(&BOTH, TOTAL_SST_FILES_SIZE),
            stalls: BOTH.into_iter().filter_map(report).map(|report| count_stalls(&report)).sum(),
        }
    }
}

struct RocksBatch<'a> {
    engine: &'a RocksEngine,
    families: [&'a ColumnFamily; 2],
    batch: WriteBatch,
}

impl Batch for RocksBatch<'_> {
    fn put(&mut self, family: Family, key: &[u8], value: &[u8]) {
        self.batch.put_cf(self.families[family as usize], key, value);
    }

    fn delete(&mut self, family: Family, key: &[u8]) {
        self.batch.delete_cf(self.families[family as usize], key);
    }

    fn delete_range(&mut self, family: Family, range: Range<Vec<u8>>) {
        self.batch.delete_range_cf(self.families[family as usize], range.start, range.end);
    }

    fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    fn write(self: Box<Self>) -> io::Result<()> {
        self.engine.unless_failed(|| self.engine.rocks.write(self.batch).map_err(explain))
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
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Box<dyn AsRef<[u8]> + '_>>> {
        let engine = self.borrow_owner();
        let value = self.borrow_dependent().get_pinned_cf(engine.family(family), key);
        Ok(value.map_err(|error| engine.read_error(error))?.map(|value| Box::new(value) as _))
    }

    fn scan(&self, family: Family, range: Range<Vec<u8>>, order: Order) -> Records<'_> {
        let (engine, mut options) = (self.borrow_owner(), uncached());
        options.set_iterate_range(range);
        let from = if order == Order::Ascending { IteratorMode::Start } else { IteratorMode::End };
        Box::new(self.borrow_dependent().iterator_cf_opt(engine.family(family), options, from).map(
            |record| {
                let (key, value) = record.map_err(|error| engine.read_error(error))?;
                Ok(KeyValue { key: key.into(), value: value.into() })
            },
        ))
    }

    fn cursor(&self, family: Family) -> Box<dyn Cursor + '_> {
        let engine = self.borrow_owner();
        Box::new(RocksCursor {
            engine,
            raw: self.borrow_dependent().raw_iterator_cf_opt(engine.family(family), uncached()),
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

/// A scan would push the blocks that are read often out of the cache.
fn uncached() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.fill_cache(false);
    options
}

/// The report lists `name: count` by cause, and then the totals.
fn count_stalls(report: &str) -> u64 {
    let words = report.split([' ', ',', '\n']).tuple_windows();
    let totals = words.filter(|(name, _)| ["total-delays:", "total-stops:"].contains(name));
    totals.filter_map(|(_, count)| count.parse::<u64>().ok()).sum()
}

fn create(path: &Path) -> io::Result<()> {
    let mut options = options::database();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    drop(DB::open_cf(&options, path, FAMILIES).map_err(explain)?);
    WatermarkFile::create(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_are_read_from_what_rocksdb_reports() {
        let dir = tempfile::tempdir().unwrap();
        let database = RocksEngine::open(dir.path()).unwrap();
        let report = database.rocks.property_value("rocksdb.cf-write-stall-stats").unwrap().unwrap();
        assert_eq!(
            (database.stats().stalls, count_stalls(&report.replace(": 0", ": 3"))),
            (0, 6),
            "{report}"
        );
    }
}
