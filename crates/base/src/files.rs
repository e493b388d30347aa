//! The files that a node derives from its state. None is synced, because a restart repairs them.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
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
        // On ext4, a rename onto a file starts a write to the disk, which delays the syncs of the Raft log. An
        // exchange does not. With `path` named first, the last event that inotify reports for it is its arrival.
        let is_file = fs::symlink_metadata(path).is_ok_and(|found| found.is_file());
        if is_file && renameat_with(CWD, path, CWD, scratch, RenameFlags::EXCHANGE).is_ok() {
            return fs::remove_file(scratch);
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_keeps_the_content_that_it_has_opened() {
        let dir = tempfile::tempdir().unwrap();
        let (path, scratch) = (dir.path().join("group/config"), dir.path().join("scratch"));
        LocalFiles.replace(&path, &scratch, b"first").unwrap();
        let first = fs::File::open(&path).unwrap();
        LocalFiles.replace(&path, &scratch, b"second").unwrap();
        LocalFiles.replace(&path, &scratch, b"third").unwrap();

        assert_eq!(io::read_to_string(first).unwrap(), "first");
        assert_eq!(LocalFiles.read_if_intact(&path, 5).unwrap().unwrap(), b"third");
        assert!(!scratch.exists());
    }

    #[test]
    fn a_directory_in_the_way_fails_only_its_own_file() {
        let dir = tempfile::tempdir().unwrap();
        let [blocked, other, scratch] = ["blocked", "other", "scratch"].map(|name| dir.path().join(name));
        fs::create_dir(&blocked).unwrap();
        assert!(LocalFiles.replace(&blocked, &scratch, b"content").is_err() && blocked.is_dir());
        LocalFiles.replace(&other, &scratch, b"content").unwrap();
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_watcher_last_hears_that_the_file_has_arrived() {
        use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

        let dir = tempfile::tempdir().unwrap();
        let (path, scratch) = (dir.path().join("group/config"), dir.path().join("scratch"));
        LocalFiles.replace(&path, &scratch, b"old").unwrap();
        let watcher = inotify::init(CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&watcher, dir.path().join("group"), WatchFlags::MOVE | WatchFlags::DELETE)
            .unwrap();
        LocalFiles.replace(&path, &scratch, b"new").unwrap();

        let mut buffer = [std::mem::MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(watcher, &mut buffer);
        let last = std::iter::from_fn(|| events.next().ok().map(|event| event.events())).last();
        assert_eq!(last, Some(ReadFlags::MOVED_TO));
    }
}
