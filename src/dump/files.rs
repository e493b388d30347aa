use std::collections::HashMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::layout::relative_path;
use crate::domain::{ConfigKey, Md5};
use crate::storage::View;

const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;

/// The dump directory. Nothing in it is synced, because a restart mends it.
pub struct DumpFiles {
    root: PathBuf,
    scratch: PathBuf,
}

impl DumpFiles {
    /// `scratch` is a file outside `root`, on the same file system.
    pub fn new(root: PathBuf, scratch: PathBuf) -> Self {
        Self { root, scratch }
    }

    /// A reader sees the old content or the new, never a part.
    pub fn write(&self, key: &ConfigKey, content: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(FILE_MODE);
        options.open(&self.scratch)?.write_all(content)?;

        let path = self.root.join(relative_path(key));
        if let Some(parent) = path.parent().filter(|parent| !parent.is_dir()) {
            DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(parent)?;
        }
        fs::rename(&self.scratch, path)
    }

    pub fn remove(&self, key: &ConfigKey) -> io::Result<()> {
        let path = self.root.join(relative_path(key));
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // Its group's and namespace's directories go too, if they are empty.
        path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir).ok();
        Ok(())
    }

    /// Deletes whatever is no config's file, and returns the configs whose file is missing or wrong.
    pub fn audit(&self, view: &View) -> io::Result<Vec<ConfigKey>> {
        let expected = view.configs().map(|record| {
            record.map(|(key, config)| (self.root.join(relative_path(&key)), (key, config.md5, config.bytes)))
        });
        let mut unproven: HashMap<_, _> = expected.collect::<io::Result<_>>()?;

        // What cannot be listed or deleted is passed over: it must not keep the rest from mending.
        for entry in WalkDir::new(&self.root).min_depth(1).contents_first(true).into_iter().flatten() {
            let path = entry.path();
            if entry.file_type().is_dir() {
                fs::remove_dir(path).ok();
            } else if let Some(&(_, md5, bytes)) = unproven.get(path) {
                if is_right(path, md5, bytes).unwrap_or(false) {
                    unproven.remove(path);
                }
            } else if let Err(error) = fs::remove_file(path) {
                tracing::warn!(?path, "cannot delete a stray file from the dump: {error}");
            }
        }
        Ok(unproven.into_values().map(|(key, ..)| key).collect())
    }
}

fn is_right(path: &Path, md5: Md5, bytes: u64) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(path)?;
    let looks_right = metadata.is_file() && metadata.len() == bytes && metadata.mode() & 0o777 == FILE_MODE;
    Ok(looks_right && Md5::of(&fs::read(path)?) == md5)
}
