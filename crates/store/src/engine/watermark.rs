//! What is known to have been synced, and in which files. It is kept outside the database.
//!
//! RocksDB silently recovers its write-ahead log and its manifest up to the first error. That is right for a
//! tail that a power cut has torn. But damage to synced data would lose acknowledged writes, and only
//! this watermark distinguishes the two. It is written after each sync and is seldom synced itself, so it may
//! lag, but is never ahead.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fs, io};

use base::engine::Lineage;

use crate::engine::manifest::{FileId, Manifest, ManifestPrefix};

const FILE: &str = "SYNCED";
const DETAIL_WORDS: usize = 6;

/// The content of the file.
#[derive(Debug, Clone, Copy, Default)]
pub struct Watermark {
    /// The sequence number that the log reaches. In format 1, that is RocksDB's own write-ahead log.
    pub sequence: u64,
    /// `None` in a directory that release 0.1.0 wrote.
    details: Option<Details>,
}

#[derive(Debug, Clone, Copy)]
struct Details {
    manifest: ManifestPrefix,
    /// The id of the watermark's own file, or `None` while the directory is a copy that is not yet accepted.
    file: Option<FileId>,
    /// See [`Lineage`](base::engine::Lineage).
    epoch: u64,
}

impl Watermark {
    /// Reads the file without changing it. The error's kind shows whether it is missing or damaged.
    pub fn read(database: &Path) -> io::Result<Self> {
        let bytes = fs::read(database.join(FILE))?;
        Self::decode(&bytes).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Whether the manifest still begins with all that was synced of it.
    pub fn is_covered_by(&self, manifest: &Manifest) -> io::Result<bool> {
        self.details.map_or(Ok(true), |details| manifest.covers(&details.manifest))
    }

    /// A copy that is written over the original keeps the watermark's file, but gets a new manifest.
    pub fn is_of_a_copy(&self, database: &Path, manifest: &Manifest) -> io::Result<bool> {
        let file = FileId::of(&fs::metadata(database.join(FILE))?);
        Ok(self.details.is_some_and(|was| was.file != Some(file) || manifest.is_copy_of(&was.manifest)))
    }

    /// Whether an older copy was written over the directory, which has left a later manifest beside its own.
    pub fn is_written_over(&self, database: &Path, manifest: &Manifest) -> io::Result<bool> {
        let Some(was) = self.details.filter(|was| manifest.is_copy_of(&was.manifest)) else {
            return Ok(false);
        };
        Ok(was.file == Some(FileId::of(&fs::metadata(database.join(FILE))?)) && manifest.has_successor()?)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (sequence, rest) = bytes.split_first_chunk()?;
        let sequence = u64::from_be_bytes(*sequence);
        if rest.is_empty() {
            return Some(Self { sequence, details: None });
        }
        let (body, checksum) = rest.split_last_chunk()?;
        if body.len() != 8 * DETAIL_WORDS || crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
            return None;
        }
        let words: [[u8; 8]; DETAIL_WORDS] = body.as_chunks().0.try_into().ok()?;
        let [number, bytes, checksum, manifest_file, file, epoch] = words.map(u64::from_be_bytes);
        let manifest =
            ManifestPrefix { number, bytes, checksum: checksum as u32, file: FileId(manifest_file) };
        let details = Details { manifest, file: (file != 0).then_some(FileId(file)), epoch };
        Some(Self { sequence, details: Some(details) })
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::from(self.sequence.to_be_bytes());
        if let Some(Details { manifest, file, epoch }) = self.details {
            let (checksum, file) = (manifest.checksum.into(), file.map_or(0, |file| file.0));
            let words: [u64; DETAIL_WORDS] =
                [manifest.number, manifest.bytes, checksum, manifest.file.0, file, epoch];
            let body = words.map(u64::to_be_bytes);
            bytes.extend(body.as_flattened());
            bytes.extend(crc32fast::hash(body.as_flattened()).to_be_bytes());
        }
        bytes
    }
}

/// Keeps the watermark of a database that is open for writes.
pub struct WatermarkFile {
    file: File,
    manifest: Manifest,
    sequence: u64,
    own_id: Option<FileId>,
    epoch: u64,
}

impl WatermarkFile {
    /// Rewrites the watermark that was `found`. This comes before RocksDB replaces its manifest, which
    /// may be the only sign of a copy.
    pub fn open(database: &Path, found: Watermark, is_copy: bool) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(database.join(FILE))?;
        let mut watermark = Self {
            own_id: (!is_copy).then_some(FileId::of(&file.metadata()?)),
            file,
            manifest: Manifest::open(database)?,
            sequence: found.sequence,
            epoch: found.details.map_or(0, |details| details.epoch),
        };
        let length = watermark.write()?;
        watermark.file.set_len(length)?;
        watermark.file.sync_all()?;
        File::open(database)?.sync_all()?;
        Ok(watermark)
    }

    pub fn lineage(&self) -> Lineage {
        Lineage { is_copy: self.own_id.is_none(), epoch: self.epoch }
    }

    /// RocksDB begins a new manifest each time it is opened for writes.
    pub fn follow_new_manifest(&mut self) -> io::Result<()> {
        self.manifest.reopen()?;
        self.write()?;
        self.file.sync_all()
    }

    /// Everything up to `sequence` must have been synced.
    pub fn advance(&mut self, sequence: u64) -> io::Result<()> {
        self.sequence = sequence;
        self.write().map(drop)
    }

    /// Unlike an advance, this is synced.
    pub fn set_lineage(&mut self, Lineage { is_copy, epoch }: Lineage) -> io::Result<()> {
        self.own_id = (!is_copy).then_some(FileId::of(&self.file.metadata()?));
        self.epoch = epoch;
        self.write()?;
        self.file.sync_all()
    }

    /// The file fits in one sector, so a power cut leaves the old content or the new. Returns its length.
    fn write(&mut self) -> io::Result<u64> {
        let details = Details { manifest: self.manifest.sync()?, file: self.own_id, epoch: self.epoch };
        let bytes = Watermark { sequence: self.sequence, details: Some(details) }.encode();
        self.file.write_all_at(&bytes, 0)?;
        Ok(bytes.len() as u64)
    }
}
