//! Follows RocksDB's manifest, which lists its tables.
//!
//! RocksDB accepts a truncated manifest as complete, and then deletes the tables that it no longer lists. So
//! the [watermark](super::watermark) keeps a checksum of what was synced.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io};

use crc32fast::Hasher;

const READ_BYTES_MAX: u64 = 1 << 20;

/// Distinguishes a file from its copies, by its inode and creation time. The device is left out, as its
/// number changes when a volume is attached again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId(pub u64);

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        // Some file systems record no creation time.
        let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self(file.ino().rotate_left(32) ^ created.unwrap_or_default().as_nanos() as u64)
    }
}

/// The first bytes of one manifest.
#[derive(Debug, Clone, Copy)]
pub struct ManifestPrefix {
    pub number: u64,
    pub bytes: u64,
    pub checksum: u32,
    pub file: FileId,
}

pub struct Manifest {
    database: PathBuf,
    file: File,
    synced: ManifestPrefix,
}

impl Manifest {
    /// Opens the manifest that `CURRENT` names, and changes nothing.
    pub fn open(database: &Path) -> io::Result<Self> {
        let current = fs::read_to_string(database.join("CURRENT"))?;
        let name = current.trim_end_matches('\n');
        let number = number_in(name).ok_or(io::ErrorKind::InvalidData)?;
        let file = File::open(database.join(name))?;
        let synced = ManifestPrefix { number, bytes: 0, checksum: 0, file: FileId::of(&file.metadata()?) };
        Ok(Self { database: database.into(), file, synced })
    }

    /// Whether this manifest includes `prefix`. A newer manifest always does, as it begins with the full
    /// state.
    pub fn covers(&self, prefix: &ManifestPrefix) -> io::Result<bool> {
        if self.synced.number != prefix.number {
            return Ok(self.synced.number > prefix.number);
        }
        Ok(self.file.metadata()?.len() >= prefix.bytes
            && self.checksum_up_to(prefix.bytes)? == prefix.checksum)
    }

    pub fn is_copy_of(&self, original: &ManifestPrefix) -> bool {
        self.synced.number == original.number && self.synced.file != original.file
    }

    pub fn has_successor(&self) -> io::Result<bool> {
        let names: Vec<_> =
            fs::read_dir(&self.database)?.map(|file| Ok(file?.file_name())).collect::<io::Result<_>>()?;
        Ok(names
            .iter()
            .filter_map(|name| number_in(name.to_str()?))
            .any(|number| number > self.synced.number))
    }

    /// Syncs the manifest, and returns its durable prefix. This costs one `fstat` unless the manifest has
    /// grown.
    pub fn sync(&mut self) -> io::Result<ManifestPrefix> {
        let mut metadata = self.file.metadata()?;
        if metadata.nlink() == 0 {
            self.reopen()?;
            metadata = self.file.metadata()?;
        }
        if metadata.len() > self.synced.bytes {
            if self.synced.bytes == 0 {
                // The rename of `CURRENT` may not be durable yet.
                File::open(&self.database)?.sync_all()?;
            }
            let checksum = self.checksum_up_to(metadata.len())?;
            self.file.sync_all()?;
            self.synced = ManifestPrefix { bytes: metadata.len(), checksum, ..self.synced };
        }
        Ok(self.synced)
    }

    /// Switches to the manifest that RocksDB has started since.
    pub fn reopen(&mut self) -> io::Result<()> {
        *self = Self::open(&self.database)?;
        Ok(())
    }

    fn checksum_up_to(&self, end: u64) -> io::Result<u32> {
        let mut checksum = Hasher::new_with_initial(self.synced.checksum);
        for start in (self.synced.bytes..end).step_by(READ_BYTES_MAX as usize) {
            let mut piece = vec![0; READ_BYTES_MAX.min(end - start) as usize];
            self.file.read_exact_at(&mut piece, start)?;
            checksum.update(&piece);
        }
        Ok(checksum.finalize())
    }
}

fn number_in(file_name: &str) -> Option<u64> {
    file_name.strip_prefix("MANIFEST-")?.parse().ok()
}
