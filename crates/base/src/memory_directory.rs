//! A [`Directory`] in memory, for tests and the simulator. It can show what any power cut would leave.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::directory::{Directory, WritableFile};

const SECTOR_BYTES: usize = 512;

type Names = BTreeMap<String, usize>;

#[derive(Clone, Default)]
pub struct MemoryDirectory(Arc<Mutex<Stored>>);

#[derive(Clone, Default)]
struct Stored {
    files: Vec<Content>,
    names: Names,
    /// The names before each change since the directory was last synced.
    earlier_names: Vec<Names>,
}

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    synced_length: usize,
    /// Each sector that was written since the last sync, with its content before each of those writes.
    earlier_sectors: BTreeMap<usize, Vec<Vec<u8>>>,
}

struct MemoryFile(MemoryDirectory, usize);

impl MemoryDirectory {
    /// Returns a directory of its own, in which the same changes are still unsynced.
    pub fn fork(&self) -> Self {
        Self(Arc::new(self.0.lock().clone().into()))
    }

    pub fn is_synced(&self, name: &str) -> bool {
        let stored = self.0.lock();
        stored.earlier_names.iter().all(|names| names.get(name) == stored.names.get(name))
            && stored.content(name).is_ok_and(|content| content.earlier_sectors.is_empty())
    }

    /// For each thing that has had `n` unsynced changes, `kept(n)` says how many survive.
    pub fn after_power_cut(&self, mut kept: impl FnMut(usize) -> usize) -> Self {
        let Stored { mut files, names, earlier_names } = self.0.lock().clone();
        let names = earlier_names.get(kept(earlier_names.len())).cloned().unwrap_or(names);
        for file in &mut files {
            for (sector, earlier) in std::mem::take(&mut file.earlier_sectors) {
                if let Some(content) = earlier.get(kept(earlier.len())) {
                    file.bytes[sector * SECTOR_BYTES..][..content.len()].copy_from_slice(content);
                }
            }
            if file.bytes.len() > file.synced_length && kept(1) == 0 {
                file.bytes.truncate(file.synced_length);
            }
            file.synced_length = file.bytes.len();
        }
        Self(Arc::new(Stored { files, names, earlier_names: Vec::new() }.into()))
    }
}

impl Stored {
    fn content(&self, name: &str) -> io::Result<&Content> {
        Ok(&self.files[*self.names.get(name).ok_or(io::ErrorKind::NotFound)?])
    }

    fn names_to_change(&mut self) -> &mut Names {
        self.earlier_names.push(self.names.clone());
        &mut self.names
    }
}

impl Directory for MemoryDirectory {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn size(&self, name: &str) -> io::Result<u64> {
        Ok(self.0.lock().content(name)?.bytes.len() as u64)
    }

    fn read(&self, name: &str, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let stored = self.0.lock();
        let rest = stored.content(name)?.bytes.get(offset as usize..).unwrap_or_default();
        Ok(rest[..bytes.min(rest.len())].into())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn WritableFile>> {
        let mut stored = self.0.lock();
        if !stored.names.contains_key(name) {
            let new = stored.files.len();
            stored.files.push(Content::default());
            stored.names_to_change().insert(name.into(), new);
        }
        Ok(Box::new(MemoryFile(self.clone(), stored.names[name])))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut stored = self.0.lock();
        let names = stored.names_to_change();
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().names_to_change().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        self.0.lock().earlier_names.clear();
        Ok(())
    }
}

impl WritableFile for MemoryFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (file, start) = (&mut self.0.0.lock().files[self.1], offset as usize);
        let end = start + bytes.len();
        file.bytes.resize(file.bytes.len().max(end), 0);
        for sector in start / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES) {
            let rest = &file.bytes[sector * SECTOR_BYTES..];
            file.earlier_sectors.entry(sector).or_default().push(rest[..SECTOR_BYTES.min(rest.len())].into());
        }
        file.bytes[start..end].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let file = &mut self.0.0.lock().files[self.1];
        file.earlier_sectors.clear();
        file.synced_length = file.bytes.len();
        Ok(())
    }
}
