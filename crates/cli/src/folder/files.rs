//! Reads and writes single files in a folder of configs.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use model::config::Content;
use tempfile::NamedTempFile;

/// Reads one of raftconf's own files in the folder. Returns the default if the file is absent.
pub fn read_control_file<T: Default>(
    root: &Path,
    name: &str,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    let path = root.join(name);
    let read = || {
        let Ok(metadata) = path.symlink_metadata() else {
            return Ok(T::default());
        };
        ensure!(metadata.is_file(), "it is a link or a folder; put the file itself in its place");
        let text = String::from_utf8(fs::read(&path)?)
            .map_err(|_| anyhow!("it is not UTF-8 text; save it as UTF-8"))?;
        parse(text.trim_start_matches('\u{feff}'))
    };
    read().with_context(|| path.display().to_string())
}

pub fn read_content(source: impl Read) -> Result<Content> {
    let mut bytes = Vec::new();
    source.take(Content::BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= Content::BYTES_MAX,
        "it is over {} MiB; split it into several configs",
        Content::BYTES_MAX >> 20
    );
    Ok(Content::new(
        String::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8 text; save it as UTF-8"))?,
    )?)
}

/// Whether a directory between `root` and `path` is a symlink, so that a write to `path` would land
/// elsewhere.
pub fn has_linked_folder(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).take_while(|folder| *folder != root).any(Path::is_symlink)
}

/// Atomically replaces the file, or a symlink in its place. Only the owner can read a new file.
pub fn write_content(root: &Path, relative: &Path, text: &str) -> Result<()> {
    let path = root.join(relative);

    ensure!(!has_linked_folder(root, &path), "its folder is a link; put a folder in its place");
    let dir = path.with_file_name("");
    fs::create_dir_all(&dir)?;
    let mut temp_file = NamedTempFile::with_suffix_in("~", dir)?;
    temp_file.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        temp_file.as_file().set_permissions(old.permissions())?;
    }
    Ok(temp_file.persist(path).map(drop)?)
}
