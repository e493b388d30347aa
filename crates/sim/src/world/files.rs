//! The dump files of a machine. No one syncs them, so a power cut may undo or tear any recent change.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base::files::{DirEntry, FileSystem};
use bytes::Bytes;
use parking_lot::Mutex;
use promises::operation::Time;

use crate::world::disk::Disk;
use crate::world::os::now;
use crate::world::process::{End, Process};
use crate::world::state::World;

/// The kernel writes a changed file to the disk within this time.
const WRITEBACK_AFTER: Duration = Duration::from_secs(5);

/// A directory exists for as long as it holds a file.
#[derive(Clone, Default)]
pub struct Files {
    contents: BTreeMap<PathBuf, Bytes>,
    /// Each recent change, with the content before it.
    changes: Vec<(Time, PathBuf, Option<Bytes>)>,
}

/// The files as one process uses them.
pub struct ProcessFiles {
    files: Arc<Mutex<Files>>,
    disk: Arc<Disk>,
    process: Arc<Process>,
}

impl Files {
    pub fn below(&self, root: &Path) -> impl Iterator<Item = (&PathBuf, &Bytes)> {
        self.contents.iter().filter(move |(path, _)| path.starts_with(root))
    }

    fn set(&mut self, path: &Path, content: Option<Bytes>) -> Option<Bytes> {
        match content {
            Some(content) => self.contents.insert(path.into(), content),
            None => self.contents.remove(path),
        }
    }

    fn cut_power(&mut self, world: &World) {
        let changes = std::mem::take(&mut self.changes).into_iter().rev();
        for (_, path, before) in changes.take_while(|(time, ..)| now() < *time + WRITEBACK_AFTER) {
            match (world.below(3), self.contents.get_mut(&path)) {
                (0, _) => _ = self.set(&path, before),
                (1, Some(content)) => content.truncate(world.below(content.len() + 1)),
                _ => {}
            }
        }
    }
}

impl ProcessFiles {
    pub fn open(files: Arc<Mutex<Files>>, disk: Arc<Disk>, process: Arc<Process>) -> Self {
        let (on_disk, world) = (files.clone(), process.world.clone());
        process.on_end(move |end| {
            if end == End::PowerCut {
                on_disk.lock().cut_power(&world);
            }
        });
        Self { files, disk, process }
    }

    fn change(&self, path: &Path, content: Option<Bytes>) {
        self.process.may_crash();
        if self.process.is_alive() {
            let mut files = self.files.lock();
            let before = files.set(path, content);
            files.changes.push((now(), path.into(), before));
        }
    }
}

impl FileSystem for ProcessFiles {
    fn replace(&self, path: &Path, _: &Path, content: &[u8]) -> io::Result<()> {
        if self.disk.free_bytes() == 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.change(path, Some(Bytes::copy_from_slice(content)));
        Ok(())
    }

    fn read_if_intact(&self, path: &Path, length: u64) -> io::Result<Option<Vec<u8>>> {
        let content = self.files.lock().contents.get(path).cloned().ok_or(io::ErrorKind::NotFound)?;
        Ok((content.len() as u64 == length).then(|| content.into()))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        if !self.files.lock().contents.contains_key(path) {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.change(path, None);
        Ok(())
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        let is_empty = self.files.lock().below(path).next().is_none();
        is_empty.then_some(()).ok_or(io::ErrorKind::DirectoryNotEmpty.into())
    }

    fn walk(&self, root: &Path) -> Box<dyn Iterator<Item = DirEntry>> {
        let paths: Vec<_> = self.files.lock().below(root).map(|(path, _)| path.clone()).collect();
        Box::new(paths.into_iter().map(|path| DirEntry { path, is_dir: false }))
    }
}
