//! The files in a ZIP archive, whichever tool wrote it. Nothing is ever unpacked to disk.

use std::collections::HashSet;
use std::io::{Cursor, Read};

use base::budget;
use base::budget::cost;
use model::BulkLimits;
use model::file_names::{composed, is_clutter};
use zip::ZipArchive;
use zip::unstable::read::ZipIterable;

use super::ArchiveError;

/// Tools add entries for folders, and macOS one for each file.
pub const ENTRIES_MAX: usize = 3 * BulkLimits::CONFIGS_MAX;

/// What all names may weigh, where each folder in one counts as some bytes more.
const NAMES_WEIGHT_MAX: usize = 48 << 20;
const FOLDER_WEIGHT: usize = 16;

pub struct Entry {
    /// Windows writes names in its own code page. That does no harm in a top folder, which is dropped.
    pub name: String,
    raw_name: Vec<u8>,
    /// The folders and then the file's name. It is never empty.
    pub path: Vec<String>,
    /// As the archive claims. No more is read.
    pub bytes: u64,
}

pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl Entry {
    pub fn flaw(&self, cause: impl ToString) -> ArchiveError {
        ArchiveError::Entry { name: self.name.clone(), cause: cause.to_string() }
    }

    pub fn is_clutter(&self) -> bool {
        is_clutter(&self.path)
    }
}

impl<'a> Archive<'a> {
    pub fn open(zip: &'a [u8]) -> Result<(Self, Vec<Entry>), ArchiveError> {
        // Unlike `ZipArchive`, this counts before it reads, and shows both entries of one name.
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
            // Two such names may read the same and differ.
            let is_legible = !entry.name.contains(char::REPLACEMENT_CHARACTER);
            if leaves_its_folder(&entry) {
                return Err(entry.flaw("its name leads out of the archive's folder"));
            } else if entry.name.ends_with(['/', '\\']) || entry.path.is_empty() {
                continue;
            } else if file.is_symlink() {
                return Err(entry.flaw("it is a symbolic link; put the file itself in its place"));
            } else if file.encrypted() {
                return Err(entry.flaw("it is encrypted; zip the folder without a password"));
            } else if !paths.insert(if is_legible {
                entry.path.join("/").into()
            } else {
                entry.raw_name.clone()
            }) {
                return Err(entry.flaw("it is in the archive twice; keep one"));
            }
            entries.push(entry);
        }
        Ok((Self(ZipArchive::new(Cursor::new(zip))?), entries))
    }

    /// The caller has bounded the size that the entry claims.
    pub fn text(&mut self, entry: &Entry) -> Result<String, ArchiveError> {
        let damaged = |error: &dyn std::error::Error| {
            entry.flaw(format_args!("it cannot be unpacked ({error}); zip it again"))
        };
        let file = self.0.get_by_raw_name(&entry.raw_name).map_err(|error| damaged(&error))?;
        budget::take(cost::of_text(entry.bytes as usize))?;
        let mut bytes = Vec::with_capacity(entry.bytes as usize + 1);
        // The byte more leads to the end, where the checksum is compared.
        file.take(entry.bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        if bytes.len() as u64 != entry.bytes {
            return Err(entry.flaw("its size is not what the archive says; zip it again"));
        }
        String::from_utf8(bytes).map_err(|_| entry.flaw("it is not UTF-8 text; save it as UTF-8"))
    }
}

/// Some Windows tools write backslashes, and `tar` and others begin with `./`.
fn split(name: &str) -> Vec<String> {
    name.split(['/', '\\']).filter(|part| !["", "."].contains(part)).map(composed).collect()
}

fn leaves_its_folder(Entry { name, path, .. }: &Entry) -> bool {
    let is_absolute = name.starts_with(['/', '\\']) && !path.is_empty();
    is_absolute || path.iter().any(|part| part == "..")
}
