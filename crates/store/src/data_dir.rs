//! The layout of a node's directory, its lock, its first start, and its migration.

use std::fmt::Debug;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use base::engine::Engine;

use crate::engine::integrity::Damage;
use crate::engine::rocks::RocksEngine;
use crate::migration::{MIGRATIONS, Migration, latest_version};

/// The version in which new directories are made.
const DIRECTORY_VERSION: u32 = latest_version(MIGRATIONS);

/// It holds the directory's version.
const FORMAT: &str = "FORMAT";
/// It stands for `FORMAT` until the first start has made the database.
const FORMAT_DRAFT: &str = "FORMAT.tmp";
const DATABASE: &str = "db";
const DATABASE_DRAFT: &str = "db.tmp";
const DUMP: &str = "dump";
const VARIANTS: &str = "variants";
const DUMP_SCRATCH: &str = "dump.tmp";
const SET_ASIDE: &str = "set-aside";
/// While it exists, each start goes on moving the node's data into it.
const SET_ASIDE_DRAFT: &str = "set-aside.tmp";

/// A node's directory, which this process alone may use for as long as the value lives.
pub struct DataDir {
    root: PathBuf,
    lock: File,
}

/// Where a node keeps a file for each config.
pub struct DumpPaths {
    pub configs: PathBuf,
    /// They are apart from `configs`, where a program would take them for configs.
    pub variants: PathBuf,
    /// A file is written here before it is renamed into place.
    pub scratch: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("another raftconf process is using it; stop that one, or choose another --data-dir")]
    InUse,
    #[error(
        "it is in format {0:?} and this raftconf reads format {DIRECTORY_VERSION}; run the release that wrote it"
    )]
    OtherFormat(String),
    #[error(
        "its {FORMAT} file is missing or damaged; if this release or an earlier one wrote the directory, put the line {DIRECTORY_VERSION} in that file"
    )]
    DamagedFormat,
    #[error("it holds {0:?} but no {FORMAT} file, so it is not raftconf's; choose an empty --data-dir")]
    NotOurs(&'static str),
    #[error("it is no node's data directory; check --data-dir")]
    Missing,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl DataDir {
    /// Makes the directory and its database, unless a node has ever run on it.
    pub fn open(root: &Path) -> Result<Self, DataDirError> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let dir = Self::lock(root)?;
        if dir.has(SET_ASIDE_DRAFT) {
            let aside = dir.finish_setting_aside()?;
            tracing::warn!("the old data is in {}; delete it when this node is ready", aside.display());
        }
        if dir.version()?.is_none() {
            dir.claim()?;
        }
        Ok(dir)
    }

    /// For a command that must not make one.
    pub fn open_existing(root: &Path) -> Result<Self, DataDirError> {
        let dir = if root.is_dir() { Self::lock(root)? } else { return Err(DataDirError::Missing) };
        if dir.version()?.is_some() { Ok(dir) } else { Err(DataDirError::Missing) }
    }

    /// Opens the database for writes, and migrates it to the present version.
    pub fn open_engine(&self) -> Result<Arc<RocksEngine>, DataDirError> {
        let engine = RocksEngine::open(&self.database()?)?;
        self.migrate(&engine, self.version()?.ok_or(DataDirError::Missing)?, MIGRATIONS)?;
        Ok(engine)
    }

    /// Where the database is. It fails if that is gone, as RocksDB would make an empty one in its place.
    pub fn database(&self) -> io::Result<PathBuf> {
        let path = self.root.join(DATABASE);
        match path.join("CURRENT").try_exists()? {
            true => Ok(path),
            false => Err(Damage::throughout("db/CURRENT is missing")),
        }
    }

    pub fn dump_paths(&self) -> DumpPaths {
        let [configs, variants, scratch] = [DUMP, VARIANTS, DUMP_SCRATCH].map(|name| self.root.join(name));
        DumpPaths { configs, variants, scratch }
    }

    /// Makes the next start move all data into a folder of its own, and begin as a new node.
    pub fn set_aside_at_next_start(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.root.join(SET_ASIDE_DRAFT))?;
        self.lock.sync_all()
    }

    /// Keeps the dump files from the next start, which would make them match the database. Returns
    /// the folder that they are in now.
    pub fn set_dump_aside(&self) -> io::Result<PathBuf> {
        let aside = self.new_aside_path();
        DirBuilder::new().mode(0o700).create(&aside)?;
        self.move_into(&aside, &[DUMP, VARIANTS])?;
        Ok(aside)
    }

    /// Puts a database that `fill` has written in the place of the present one, which is set aside with
    /// the dump files. An interruption before the new one is in place leaves those where they are.
    pub fn replace_database(
        &self,
        fill: impl FnOnce(Arc<RocksEngine>) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let (draft, aside) = (self.root.join(DATABASE_DRAFT), self.new_aside_path());
        fill(self.create_database(DATABASE_DRAFT)?)?;
        DirBuilder::new().mode(0o700).create(&aside)?;
        self.move_into(&aside, &[DATABASE])?;
        fs::rename(draft, self.root.join(DATABASE))?;
        self.move_into(&aside, &[DUMP, VARIANTS])?;
        Ok(aside)
    }

    /// The lock is on the directory itself, so a refusal leaves nothing behind in it.
    fn lock(root: &Path) -> Result<Self, DataDirError> {
        let lock = File::open(root)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataDirError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        Ok(Self { root: root.canonicalize()?, lock })
    }

    fn has(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    /// Returns `None` unless a first start has been completed here.
    fn version(&self) -> Result<Option<u32>, DataDirError> {
        match fs::read(self.root.join(FORMAT)) {
            Ok(bytes) => match String::from_utf8_lossy(&bytes).trim().parse::<u32>() {
                Ok(version) if (1..=DIRECTORY_VERSION).contains(&version) => Ok(Some(version)),
                Ok(format @ 1..) => Err(DataDirError::OtherFormat(format.to_string())),
                _ => Err(DataDirError::DamagedFormat),
            },
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if !self.has(FORMAT_DRAFT) && self.database().is_ok() => Err(DataDirError::DamagedFormat),
            Err(_) => Ok(None),
        }
    }

    /// `FORMAT` appears last. So where it exists, a database that is missing was lost.
    fn claim(&self) -> Result<(), DataDirError> {
        // A node deletes what it does not expect under these names.
        let is_foreign = |name: &&str| self.has(name) && !(*name == DATABASE && self.has(FORMAT_DRAFT));
        if let Some(name) = [DATABASE, DUMP, VARIANTS, DUMP_SCRATCH].into_iter().find(is_foreign) {
            return Err(DataDirError::NotOurs(name));
        }
        let draft = self.draft_version(DIRECTORY_VERSION)?;
        drop(self.create_database(DATABASE)?);
        self.lock.sync_all()?;
        fs::rename(draft, self.root.join(FORMAT))?;
        self.lock.sync_all()?;
        if let Some(parent) = self.root.parent().and_then(|parent| File::open(parent).ok()) {
            // A parent that we may not read is one in which we made no directory.
            parent.sync_all()?;
        }
        Ok(())
    }

    /// Returns a synced file that is ready to be renamed to `FORMAT`.
    fn draft_version(&self, version: u32) -> io::Result<PathBuf> {
        let draft = self.root.join(FORMAT_DRAFT);
        let mut file = File::create(&draft)?;
        writeln!(file, "{version}")?;
        file.sync_all()?;
        self.lock.sync_all().map(|()| draft)
    }

    /// The version advances only after its step is durable, so no crash skips a step.
    pub(crate) fn migrate(
        &self,
        engine: &Arc<RocksEngine>,
        found: u32,
        migrations: &[Migration],
    ) -> io::Result<()> {
        for (version, step) in (2..).zip(migrations).filter(|(version, _)| *version > found) {
            tracing::info!("migrating the data directory to format {version}");
            step(engine)?;
            engine.sync()?;
            fs::rename(self.draft_version(version)?, self.root.join(FORMAT))?;
            self.lock.sync_all()?;
        }
        Ok(())
    }

    /// It deletes what an interrupted try has left under this name.
    fn create_database(&self, name: &str) -> io::Result<Arc<RocksEngine>> {
        let path = self.root.join(name);
        if self.has(name) {
            fs::remove_dir_all(&path)?;
        }
        DirBuilder::new().mode(0o700).create(&path)?;
        RocksEngine::open(&path)
    }

    fn finish_setting_aside(&self) -> io::Result<PathBuf> {
        let (draft, aside) = (self.root.join(SET_ASIDE_DRAFT), self.new_aside_path());
        if self.has(DUMP_SCRATCH) {
            fs::remove_file(self.root.join(DUMP_SCRATCH))?;
        }
        self.move_into(&draft, &[DATABASE, DUMP, VARIANTS, FORMAT])?;
        fs::rename(draft, &aside)?;
        self.lock.sync_all()?;
        Ok(aside)
    }

    fn new_aside_path(&self) -> PathBuf {
        let name = |number: u32| format!("{SET_ASIDE}-{number}");
        self.root.join((1..u32::MAX).map(name).find(|name| !self.has(name)).unwrap_or_default())
    }

    fn move_into(&self, folder: &Path, names: &[&str]) -> io::Result<()> {
        for name in names.iter().filter(|name| self.has(name)) {
            fs::rename(self.root.join(name), folder.join(name))?;
        }
        File::open(folder)?.sync_all()?;
        self.lock.sync_all()
    }
}
