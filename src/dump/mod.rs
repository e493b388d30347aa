//! What apply derives from the state on each node: CacheItems in memory, and files for operators.

mod cache;
mod files;
mod layout;
mod recent;
mod writer;

use std::io;
use std::sync::Arc;

pub use self::cache::{Cache, CacheItem};
use self::files::DumpFiles;
pub use self::layout::key_at;
use self::recent::Recent;
use self::writer::DumpWriter;
use crate::domain::{Change, ChangeSink, DumpMender};
use crate::storage::{DataDir, Database};

pub struct Dump {
    pub cache: Arc<Cache>,
    pub recent: Recent,
    pub files: Arc<DumpWriter>,
    database: Database,
}

impl Dump {
    pub fn open(dir: &DataDir, database: Database) -> io::Result<Self> {
        let cache = Arc::new(Cache::load(&database.view()?)?);
        Ok(Self {
            cache,
            recent: Recent::new(),
            files: DumpWriter::spawn(DumpFiles::new(dir), database.clone())?,
            database,
        })
    }
}

impl ChangeSink for Dump {
    fn accept(&self, changes: &[Change]) {
        self.cache.accept(changes);
        self.files.accept(changes);
    }
}

impl DumpMender for Dump {
    fn mend(&self) -> io::Result<u64> {
        Ok(self.cache.mend(&self.database)? + self.files.mend()? as u64)
    }
}
