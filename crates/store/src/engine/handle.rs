//! An open database, and the rules that all its reads and writes share.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rocksdb::{ColumnFamily, DB, ErrorKind, ReadOptions, ReadTier};
use tokio::sync::SetOnce;

use crate::engine::families;
use crate::engine::integrity::explain;
use crate::format::Format;

#[derive(Clone)]
pub struct Handle {
    database: Arc<Database>,
    /// This holds all records that no family of history does.
    main_family: &'static str,
    pub may_block: bool,
}

struct Database {
    rocks: DB,
    is_format_1: AtomicBool,
    failure: SetOnce<String>,
}

impl Handle {
    pub fn new(rocks: DB, format: Format) -> Self {
        let database =
            Database { rocks, is_format_1: (format == Format::One).into(), failure: SetOnce::new() };
        Self { database: database.into(), main_family: families::STATE, may_block: true }
    }

    pub fn for_log(&self) -> Self {
        Self { main_family: families::LOG, ..self.clone() }
    }

    pub fn non_blocking(&self) -> Self {
        Self { may_block: false, ..self.clone() }
    }

    pub fn rocks(&self) -> &DB {
        &self.database.rocks
    }

    pub fn is_format_1(&self) -> bool {
        self.database.is_format_1.load(Ordering::SeqCst)
    }

    pub fn end_format_1(&self) {
        self.database.is_format_1.store(false, Ordering::SeqCst);
    }

    pub fn main_family(&self) -> &ColumnFamily {
        self.rocks().cf_handle(self.main_family).expect("the database was opened with this family")
    }

    pub fn history_of(&self, key: &[u8]) -> Option<&ColumnFamily> {
        self.rocks().cf_handle(families::history_of(key)?)
    }

    pub fn history_in(&self, range: &Range<Vec<u8>>) -> impl Iterator<Item = &ColumnFamily> {
        families::history_in(range).filter_map(|name| self.rocks().cf_handle(name))
    }

    pub fn all_families(&self) -> impl Iterator<Item = &ColumnFamily> {
        families::all().filter_map(|name| self.rocks().cf_handle(name))
    }

    /// Returns once the database can no longer be trusted, and the node must stop.
    pub async fn failure(&self) -> io::Error {
        io::Error::other(self.database.failure.wait().await.clone())
    }

    /// A read may fail transiently, for example with too many open files. Only corruption is fatal.
    pub fn read_error(&self, error: rocksdb::Error) -> io::Error {
        match error.kind() {
            ErrorKind::Corruption => self.fail(explain(error)),
            ErrorKind::Incomplete if !self.may_block => io::ErrorKind::WouldBlock.into(),
            _ => explain(error),
        }
    }

    pub fn read_options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.set_read_tier(if self.may_block { ReadTier::All } else { ReadTier::BlockCache });
        options
    }

    /// A scan would push the blocks that are read often out of the cache.
    pub fn scan_options(&self) -> ReadOptions {
        let mut options = self.read_options();
        options.fill_cache(false);
        options
    }

    /// After one failure the kernel may have dropped the data, and a retry could succeed without it.
    pub fn unless_failed<T>(&self, change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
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
