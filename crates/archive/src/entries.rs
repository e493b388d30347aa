//! Lists and reads the entries of a ZIP archive, whichever tool wrote it. Nothing is written to disk.

use std::collections::HashSet;
use std::io::{Cursor, Read};

use base::budget;
use base::budget::cost;
use model::file_names::{composed, is_clutter};
use zip::ZipArchive;
use zip::unstable::read::ZipIterable;

use super::error::ArchiveError;
use super::layout::ENTRIES_MAX;

/// Bounds the memory for entry names. A name counts its length plus `FOLDER_WEIGHT` for each folder in it.
const NAMES_WEIGHT_MAX: usize = 48 << 20;
const FOLDER_WEIGHT: usize = 16;

pub struct Entry {
    /// The name, decoded lossily. Windows writes names in its own code page, which is harmless in the name of
    /// a top folder, because that folder is dropped.
    pub name: String,
    raw_name: Vec<u8>,
    /// The folders, followed by the file name. Never empty.
    pub path: Vec<String>,
    /// The size that the archive declares. A larger entry is refused.
    pub bytes: u64,
}

pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl Entry {
    pub fn error(&self, cause: impl ToString) -> ArchiveError {
        ArchiveError::Entry { name: self.name.clone(), cause: cause.to_string() }
    }

    pub fn is_clutter(&self) -> bool {
        is_clutter(&self.path)
    }
}

impl<'a> Archive<'a> {
    pub fn open(zip: &'a [u8]) -> Result<(Self, Vec<Entry>), ArchiveError> {
        // Unlike `ZipArchive`, `ZipIterable` gives the count before it reads, and lists duplicate names.
        let mut listing = ZipIterable::try_new(Cursor::new(zip), Default::default())?;
        if listing.len() > ENTRIES_MAX {
            return Err(ArchiveError::TooLarge);
        }
        let (mut entries, mut paths, mut names_weight) = (Vec::new(), HashSet::new(), 0);
        for file in listing.files()? {
            let file = file?;
            let name = String::from_utf8_lossy(file.name_raw()).into_owned();
            let weight = name.len() + FOLDER_WEIGHT * name.matches(['/', '\\']).count();
            names_weight += weight;
            if names_weight > NAMES_WEIGHT_MAX {
                return Err(ArchiveError::TooLarge);
            }
            budget::take(cost::ITEM + cost::of_text(weight))?;
            let entry =
                Entry { path: split(&name), name, raw_name: file.name_raw().into(), bytes: file.size() };
            // Two different names that are not UTF-8 may decode alike, so they are compared as bytes.
            let is_utf8 = !entry.name.contains(char::REPLACEMENT_CHARACTER);
            if escapes_root(&entry) {
                return Err(entry.error("its name leads out of the archive's folder"));
            } else if entry.name.ends_with(['/', '\\']) || entry.path.is_empty() {
                continue;
            } else if file.is_symlink() {
                return Err(entry.error("it is a symbolic link; put the file itself in its place"));
            } else if file.encrypted() {
                return Err(entry.error("it is encrypted; zip the folder without a password"));
            } else if !paths.insert(if is_utf8 {
                entry.path.join("/").into()
            } else {
                entry.raw_name.clone()
            }) {
                return Err(entry.error("it is in the archive twice; keep one"));
            }
            entries.push(entry);
        }
        Ok((Self(ZipArchive::new(Cursor::new(zip))?), entries))
    }

    /// Reads an entry as UTF-8. The caller must have checked `entry.bytes` against a limit.
    pub fn text(&mut self, entry: &Entry) -> Result<String, ArchiveError> {
        let damaged = |error: &dyn std::error::Error| {
            entry.error(format_args!("it cannot be unpacked ({error}); zip it again"))
        };
        let file = self.0.get_by_raw_name(&entry.raw_name).map_err(|error| damaged(&error))?;
        budget::take(cost::of_text(entry.bytes as usize))?;
        let mut bytes = Vec::with_capacity(entry.bytes as usize + 1);
        // Reading one byte more reaches the end of the entry, where the checksum is verified.
        file.take(entry.bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        if bytes.len() as u64 != entry.bytes {
            return Err(entry.error("its size is not what the archive says; zip it again"));
        }
        String::from_utf8(bytes).map_err(|_| entry.error("it is not UTF-8 text; save it as UTF-8"))
    }
}

/// Splits a name into its parts. Some Windows tools write backslashes, and `tar` begins with `./`.
fn split(name: &str) -> Vec<String> {
    name.split(['/', '\\']).filter(|part| !["", "."].contains(part)).map(composed).collect()
}

fn escapes_root(Entry { name, path, .. }: &Entry) -> bool {
    let is_absolute = name.starts_with(['/', '\\']) && !path.is_empty();
    is_absolute || path.iter().any(|part| part == "..")
}
