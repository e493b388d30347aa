use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::FORMAT_VERSION;

const FORMAT: &str = "FORMAT";
const DATABASE: &str = "db";
const DUMP: &str = "dump";
const VARIANTS: &str = "variants";
const DUMP_SCRATCH: &str = "dump.tmp";

/// A node's directory, which this process alone may use for as long as the value lives.
pub struct DataDir {
    root: PathBuf,
    lock: File,
}

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("another raftconf process is using it; stop that one, or choose another --data-dir")]
    InUse,
    #[error(
        "it is in format {0:?} and this raftconf reads format {FORMAT_VERSION}; run the release that wrote it"
    )]
    OtherFormat(String),
    #[error("it holds {0:?} but no {FORMAT} file, so it is not raftconf's; choose an empty --data-dir")]
    NotOurs(&'static str),
    #[error("it is no node's data directory; check --data-dir")]
    Missing,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl DataDir {
    pub fn open(root: &Path) -> Result<Self, DataDirError> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        // The lock is on the directory itself, so a refusal leaves nothing behind in it.
        let lock = File::open(root)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataDirError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        let dir = Self { root: root.canonicalize()?, lock };
        match fs::read_to_string(root.join(FORMAT)) {
            Ok(format) if format.trim() == FORMAT_VERSION.to_string() => {}
            Ok(format) => return Err(DataDirError::OtherFormat(format.trim().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => dir.claim()?,
            Err(error) => return Err(error.into()),
        }
        DirBuilder::new().recursive(true).mode(0o700).create(dir.database())?;
        dir.lock.sync_all()?;
        Ok(dir)
    }

    /// For a command that must not make one.
    pub fn open_existing(root: &Path) -> Result<Self, DataDirError> {
        if root.join(FORMAT).try_exists()? { Self::open(root) } else { Err(DataDirError::Missing) }
    }

    pub fn database(&self) -> PathBuf {
        self.root.join(DATABASE)
    }

    pub fn dump(&self) -> PathBuf {
        self.root.join(DUMP)
    }

    pub fn dumped_variants(&self) -> PathBuf {
        self.root.join(VARIANTS)
    }

    /// Where a dump file is written before it is renamed into place.
    pub fn dump_scratch(&self) -> PathBuf {
        self.root.join(DUMP_SCRATCH)
    }

    fn claim(&self) -> Result<(), DataDirError> {
        // A node deletes what it does not expect under these names.
        if let Some(name) =
            [DATABASE, DUMP, VARIANTS, DUMP_SCRATCH].into_iter().find(|name| self.root.join(name).exists())
        {
            return Err(DataDirError::NotOurs(name));
        }
        let draft = self.root.join(FORMAT).with_extension("tmp");
        let mut file = File::create(&draft)?;
        writeln!(file, "{FORMAT_VERSION}")?;
        file.sync_all()?;
        fs::rename(draft, self.root.join(FORMAT))?;
        self.lock.sync_all()?;
        if let Some(parent) = self.root.parent().and_then(|parent| File::open(parent).ok()) {
            // A parent that we may not read is one in which we made no directory.
            parent.sync_all()?;
        }
        Ok(())
    }
}
