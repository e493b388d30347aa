use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::layout::relative_path;
use crate::domain::{Config, ConfigKey, Md5, VariantName};
use crate::storage::{DataDir, View};

const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;

/// The config or variant that a file holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Slot {
    pub key: ConfigKey,
    pub variant: Option<VariantName>,
}

pub struct Audit {
    /// Those whose file is missing or differs.
    pub wrong: Vec<Slot>,
    pub strays: usize,
}

/// The dump directories. Nothing in them is synced, because a restart mends them.
pub struct DumpFiles {
    configs: PathBuf,
    /// Apart from `configs`, where a program would take them for configs.
    variants: PathBuf,
    scratch: PathBuf,
}

impl DumpFiles {
    pub fn new(dir: &DataDir) -> Self {
        Self { configs: dir.dump(), variants: dir.dumped_variants(), scratch: dir.dump_scratch() }
    }

    /// A reader sees the old content or the new, never a part.
    pub fn write(&self, slot: &Slot, content: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(FILE_MODE);
        options.open(&self.scratch)?.write_all(content)?;

        let path = self.path(slot);
        if let Some(parent) = path.parent().filter(|parent| !parent.is_dir()) {
            DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(parent)?;
        }
        fs::rename(&self.scratch, path)
    }

    pub fn remove(&self, slot: &Slot) -> io::Result<()> {
        let path = self.path(slot);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // The directories above it go too, if they are empty.
        let is_below_root = |dir: &&Path| *dir != self.configs && *dir != self.variants;
        path.ancestors().skip(1).take_while(is_below_root).try_for_each(fs::remove_dir).ok();
        Ok(())
    }

    /// Deletes whatever is no config's file. The files of the `pending` slots are left alone.
    pub fn audit(&self, view: &View, pending: &[Slot]) -> io::Result<Audit> {
        let pending: HashSet<_> = pending.iter().map(|slot| self.path(slot)).collect();
        // A million paths would take more memory than the rest of the node.
        let digest = |path: &Path| Md5::of(path.as_os_str().as_encoded_bytes());
        let (mut unproven, mut strays) = (HashMap::new(), 0);
        each_slot(view, |slot, config| {
            _ = unproven.insert(digest(&self.path(&slot)), (config.md5, config.bytes))
        })?;
        pending.iter().for_each(|path| _ = unproven.remove(&digest(path)));

        // What cannot be listed or deleted is passed over: it must not keep the rest from mending.
        let walk = |root| WalkDir::new(root).min_depth(1).contents_first(true);
        for entry in [&self.configs, &self.variants].into_iter().flat_map(walk).flatten() {
            let path = entry.path();
            if entry.file_type().is_dir() {
                fs::remove_dir(path).ok();
            } else if let Some(&(md5, bytes)) = unproven.get(&digest(path)) {
                if is_right(path, md5, bytes).unwrap_or(false) {
                    unproven.remove(&digest(path));
                }
            } else if !pending.contains(path) {
                strays += 1;
                if let Err(error) = fs::remove_file(path) {
                    tracing::warn!(?path, "cannot delete a stray file from the dump: {error}");
                }
            }
        }
        let mut wrong = Vec::new();
        if !unproven.is_empty() {
            each_slot(view, |slot, _| {
                wrong.extend(unproven.contains_key(&digest(&self.path(&slot))).then_some(slot))
            })?;
        }
        Ok(Audit { wrong, strays })
    }

    fn path(&self, Slot { key, variant }: &Slot) -> PathBuf {
        match variant {
            None => self.configs.join(relative_path(key)),
            Some(name) => self.variants.join(relative_path(key)).join(name.to_string()),
        }
    }
}

fn each_slot(view: &View, mut visit: impl FnMut(Slot, &Config)) -> io::Result<()> {
    for record in view.all_editions() {
        let (key, editions) = record?;
        for edition in editions.iter() {
            visit(Slot { key: key.clone(), variant: edition.name() }, &edition.config);
        }
    }
    Ok(())
}

fn is_right(path: &Path, md5: Md5, bytes: u64) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(path)?;
    let looks_right = metadata.is_file() && metadata.len() == bytes && metadata.mode() & 0o777 == FILE_MODE;
    Ok(looks_right && Md5::of(&fs::read(path)?) == md5)
}
