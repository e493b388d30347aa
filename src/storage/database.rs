//! The handle on RocksDB, through which all writes and syncs go.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use rocksdb::properties::{CUR_SIZE_ALL_MEM_TABLES, TOTAL_SST_FILES_SIZE};
use rocksdb::{ColumnFamily, CompactOptions, DB, ErrorKind, WriteBatch};
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;

use super::integrity::{self, Damage, Inspection, explain};
use super::options::{self, FAMILIES, LOG_FAMILY, STATE_FAMILY};
use super::sync_mark::{Mark, SyncMark};
use super::{SyncPosition, codec};

/// A flush also begins a write-ahead log, for which RocksDB sets this much space aside.
const NEW_WAL_BYTES: u64 = 24 << 20;

/// A handle on a node's RocksDB. Its methods, and those of what it returns, may wait for the disk.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    rocks: DB,
    /// `None` if it is open for reads only. Its lock also keeps one sync from passing while another fails.
    mark: Mutex<Option<SyncMark>>,
    /// Of the last sync that made a vote or a log entry durable.
    position: Mutex<SyncPosition>,
    failure: SetOnce<String>,
    /// Held from a write to the state until the sinks have been told of it.
    applying: Mutex<()>,
}

impl Database {
    /// Makes a database in an empty directory. If it finds [`Damage`] in any other, it changes nothing.
    pub fn open(path: &Path) -> io::Result<Self> {
        if fs::read_dir(path)?.next().is_none() {
            create(path)?;
        }
        let Inspection { rocks, mark, is_copy, lost_tail } = integrity::inspect(path)?;
        drop(rocks);
        match lost_tail {
            Some(damage) => Err(io::Error::other(damage)),
            None => Self::open_for_writes(path, mark, is_copy),
        }
    }

    /// Changes nothing. Also returns why the last writes may be lost, if they may.
    pub fn open_read_only(path: &Path) -> io::Result<(Self, Option<Damage>)> {
        let Inspection { rocks, lost_tail, .. } = integrity::inspect(path)?;
        Ok((Self::new(rocks, None), lost_tail))
    }

    /// Drops all that follows a flaw in the write-ahead log. The mark shows the loss until the next
    /// sync, so no node starts on the database if the caller is interrupted.
    pub fn open_accepting_loss(path: &Path) -> io::Result<Self> {
        let Inspection { rocks, mut mark, is_copy, lost_tail } = integrity::inspect(path)?;
        drop(rocks);
        if lost_tail.is_some() {
            mark.sequence = u64::MAX;
        }
        Self::open_for_writes(path, mark, is_copy)
    }

    fn open_for_writes(path: &Path, found: Mark, is_copy: bool) -> io::Result<Self> {
        let mut mark = SyncMark::open(path, found, is_copy)?;
        let rocks =
            DB::open_cf_descriptors(&options::database(), path, options::families()).map_err(explain)?;
        mark.follow_new_manifest()?;
        Ok(Self::new(rocks, Some(mark)))
    }

    fn new(rocks: DB, mark: Option<SyncMark>) -> Self {
        // Opening has moved all of the write-ahead log into synced tables.
        let (epoch, sequence) = (mark.as_ref().map_or(0, SyncMark::epoch), rocks.latest_sequence_number());
        Self(Arc::new(Shared {
            rocks,
            mark: Mutex::new(mark),
            position: Mutex::new(SyncPosition { epoch, sequence }),
            failure: SetOnce::new(),
            applying: Mutex::default(),
        }))
    }

    /// Makes every earlier write durable.
    pub fn sync(&self) -> io::Result<()> {
        self.with_mark(|mark| {
            let sequence = self.rocks().latest_sequence_number();
            self.rocks().flush_wal(true).map_err(explain).and_then(|()| mark.advance(sequence))
        })
    }

    pub fn position(&self) -> SyncPosition {
        *self.0.position.lock()
    }

    /// Whether the directory is a copy, or was rolled back, and has not been accepted since.
    pub fn is_copy(&self) -> bool {
        self.0.mark.lock().as_ref().is_some_and(SyncMark::is_of_a_copy)
    }

    /// Makes later starts treat the directory as a copy, or as the node's own.
    pub fn set_copy(&self, is_copy: bool) -> io::Result<()> {
        self.sync()?;
        self.with_mark(|mark| mark.set_origin(is_copy, mark.epoch()))
    }

    /// Moves the position past all that peers remember. They may know of epochs that an older directory
    /// does not, so the clock is the best bound beyond `known`.
    pub fn begin_position_epoch(&self, known: u64) -> io::Result<()> {
        let time_ms = crate::clock::now_ms();
        self.with_mark(|mark| {
            let epoch = time_ms.max(known.max(mark.epoch()).saturating_add(1));
            mark.set_origin(mark.is_of_a_copy(), epoch)?;
            self.0.position.lock().epoch = epoch;
            Ok(())
        })
    }

    /// Gives the space of deleted records back to the file system. RocksDB would do that only as more
    /// is written. It may take long, and returns whether there was room to begin.
    pub fn compact(&self) -> io::Result<bool> {
        let families = [self.log_family(), self.state_family()];
        let bytes =
            |family| self.rocks().property_int_value_cf(family, CUR_SIZE_ALL_MEM_TABLES).ok().flatten();
        // A flush that runs out of space would stop the node.
        if self.free_bytes()? < families.into_iter().filter_map(bytes).sum::<u64>() + NEW_WAL_BYTES {
            return Ok(false);
        }
        for family in families {
            self.rocks().flush_cf(family).map_err(explain)?;
        }
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        for family in families {
            self.rocks().compact_range_cf_opt(family, None::<&[u8]>, None::<&[u8]>, &options);
        }
        Ok(true)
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

    /// All up to `sequence` must have been synced.
    pub(super) fn advance_position(&self, sequence: u64) {
        self.0.position.lock().sequence = sequence;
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

    fn with_mark(&self, change: impl FnOnce(&mut SyncMark) -> io::Result<()>) -> io::Result<()> {
        let mut mark = self.0.mark.lock();
        let mark = mark.as_mut().ok_or_else(|| io::Error::other("the database is open for reads only"))?;
        self.unless_failed(|| change(mark))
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

fn create(path: &Path) -> io::Result<()> {
    let mut options = options::database();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    drop(DB::open_cf(&options, path, FAMILIES).map_err(explain)?);
    SyncMark::create(path)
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
