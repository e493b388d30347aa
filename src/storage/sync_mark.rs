//! How far the database is known to have been synced, kept outside it.
//!
//! RocksDB recovers the write-ahead log up to its first flaw and says nothing. That is right for a
//! tail that a power cut has torn. But a flaw in what was synced would undo votes and
//! acknowledgements, and only this mark tells the two apart. It is written after each sync and is
//! never synced itself, so it may lag, but is never ahead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const FILE: &str = "SYNCED";

pub struct SyncMark(File);

impl SyncMark {
    pub fn open(database: &Path) -> io::Result<Self> {
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(database.join(FILE))
            .map(Self)
    }

    /// RocksDB's sequence number, or 0 if there is none yet.
    pub fn read(&self) -> io::Result<u64> {
        let mut bytes = [0; size_of::<u64>()];
        self.0.read_at(&mut bytes, 0).map(|_| u64::from_be_bytes(bytes))
    }

    pub fn write(&self, sequence: u64) -> io::Result<()> {
        self.0.write_all_at(&sequence.to_be_bytes(), 0)
    }
}
