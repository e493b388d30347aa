//! The files that a node derives from its state. None is synced, because a restart repairs them.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

pub(crate) const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;

pub struct DirEntry {
    pub path: PathBuf,
    pub is_dir: bool,
}

pub trait FileSystem: Send + Sync {
    /// Writes `scratch` and renames it to `path`, so that a reader sees the old content or the new. Creates
    /// missing parent directories. Only the owner can read the new files and directories.
    fn replace(&self, path: &Path, scratch: &Path, content: &[u8]) -> io::Result<()>;

    /// Returns `None` unless the file has this length, and the type and mode that `replace` gives it.
    fn read_if_intact(&self, path: &Path, length: u64) -> io::Result<Option<Vec<u8>>>;

    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Fails unless the directory is empty.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;

    /// Lists everything below `root`, each directory after its content. Unreadable entries are skipped.
    fn walk(&self, root: &Path) -> Box<dyn Iterator<Item = DirEntry>>;
}

pub struct LocalFiles;

impl FileSystem for LocalFiles {
    fn replace(&self, path: &Path, scratch: &Path, content: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(FILE_MODE);
        options.open(scratch)?.write_all(content)?;
        if let Some(parent) = path.parent().filter(|parent| !parent.is_dir()) {
            DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(parent)?;
        }
        fs::rename(scratch, path)
    }

    fn read_if_intact(&self, path: &Path, length: u64) -> io::Result<Option<Vec<u8>>> {
        let metadata = fs::symlink_metadata(path)?;
        let is_intact =
            metadata.is_file() && metadata.len() == length && metadata.mode() & 0o777 == FILE_MODE;
        is_intact.then(|| fs::read(path)).transpose()
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn walk(&self, root: &Path) -> Box<dyn Iterator<Item = DirEntry>> {
        let entries = WalkDir::new(root).min_depth(1).contents_first(true).into_iter().flatten();
        Box::new(
            entries.map(|entry| DirEntry { is_dir: entry.file_type().is_dir(), path: entry.into_path() }),
        )
    }
}
