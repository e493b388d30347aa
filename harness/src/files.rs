//! Copies and compares whole directories.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

/// `to` must not exist yet.
pub fn copy_dir(from: &Path, to: &Path) -> Result<()> {
    ensure!(Command::new("cp").arg("-a").args([from, to]).status()?.success(), "cannot copy {from:?}");
    Ok(())
}

/// The md5 of each file below `dir`, and `None` for each directory.
pub fn checksums(dir: &Path) -> Result<BTreeMap<PathBuf, Option<String>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(checksums(&path)?);
            found.insert(path, None);
        } else {
            let md5 = hex::encode(<md5::Md5 as md5::Digest>::digest(fs::read(&path)?));
            found.insert(path, Some(md5));
        }
    }
    Ok(found)
}
