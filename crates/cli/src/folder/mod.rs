//! A folder that holds each config at `namespace/group/dataId`, as people keep it under version control.

mod layout;
mod manifest;
mod pulled;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use model::config::{ConfigKey, Content, NamespaceId};
use model::file_names::composed;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

pub use self::layout::Layout;
pub use self::manifest::Manifest;
pub use self::pulled::PulledVersions;

/// What is found in a folder.
#[derive(Default)]
pub struct Folder {
    pub files: BTreeMap<ConfigKey, PathBuf>,
    /// Those that have a folder, even an empty one.
    pub namespaces: BTreeSet<NamespaceId>,
    /// Clutter, and the files beside the namespaces.
    pub skipped: Vec<PathBuf>,
    /// What may be meant as a config and cannot be one.
    pub flaws: Vec<String>,
}

impl Folder {
    pub fn read(root: &Path, layout: &Layout) -> Result<Self> {
        let real_root = root.canonicalize().with_context(|| format!("cannot read {}", root.display()))?;
        ensure!(real_root.is_dir(), "{} is no folder; name the one that holds the configs", root.display());
        let mut folder =
            Self { namespaces: layout.namespace(&[]).into_iter().try_collect()?, ..Self::default() };
        let mut walk = WalkDir::new(root)
            .min_depth(1)
            .max_depth(layout.depth())
            .sort_by_file_name()
            .follow_links(true)
            .into_iter();
        while let Some(entry) = walk.next() {
            // A link that leads nowhere is an error, and editors leave those too.
            let path = match &entry {
                Ok(entry) => entry.path().to_owned(),
                Err(error) => error.path().unwrap_or(root).to_owned(),
            };
            let parts =
                path.strip_prefix(root)?.iter().map(|part| composed(&part.to_string_lossy())).collect_vec();
            let is_dir = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let is_taken = if matches!(&parts[..], [name] if [Manifest::FILE, PulledVersions::FILE].contains(&name.as_str()))
            {
                false
            } else if layout.is_clutter(&parts, is_dir) {
                folder.skipped.push(path);
                false
            } else {
                let added = entry.map_err(|error| anyhow!("it cannot be read: {error}")).and_then(|entry| {
                    // Whoever can change a reviewed folder must not get other files of this machine published.
                    ensure!(
                        !entry.path_is_symlink() || path.canonicalize()?.starts_with(&real_root),
                        "it is a link that leads out of the folder; put the file itself in its place"
                    );
                    ensure!(is_dir || entry.file_type().is_file(), "it is no file; remove it");
                    folder.add(layout, &parts, is_dir, &path)
                });
                added.map_err(|cause| folder.flaws.push(format!("{}: {cause:#}", path.display()))).is_ok()
            };
            if is_dir && !is_taken {
                walk.skip_current_dir();
            }
        }
        Ok(folder)
    }

    fn add(&mut self, layout: &Layout, parts: &[String], is_dir: bool, path: &Path) -> Result<()> {
        ensure!(
            is_dir == (parts.len() < layout.depth()),
            "it is not a file at {layout}; move it there or remove it{}",
            layout.advice()
        );
        if is_dir {
            self.namespaces.extend(layout.namespace(parts).transpose()?);
        } else if let Some(other) = self.files.insert(layout.key(parts)?, path.into()) {
            return Err(anyhow!("{} is the same config; keep one", other.display()));
        }
        Ok(())
    }
}

/// The namespace, the group and the data id of a scope, with `*` for one that is left out.
pub fn scope_parts(scope: &str) -> [&str; 3] {
    let mut given = scope.trim_end_matches('/').splitn(3, '/');
    std::array::from_fn(|_| given.next().unwrap_or("*"))
}

/// Reads a file that is about the folder itself. One that is absent gives the default.
fn read_own_file<T: Default>(root: &Path, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let path = root.join(name);
    let read = || {
        let Ok(about) = path.symlink_metadata() else {
            return Ok(T::default());
        };
        ensure!(about.is_file(), "it is a link or a folder; put the file itself in its place");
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

/// Whether a change to the file at `path`, which is below `root`, would be a change elsewhere.
pub fn has_linked_folder(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).take_while(|folder| *folder != root).any(Path::is_symlink)
}

/// Replaces the file whole, or a link that is in its place. A new one is readable by its owner alone.
pub fn write_content(root: &Path, relative: &Path, text: &str) -> Result<()> {
    let path = root.join(relative);

    ensure!(!has_linked_folder(root, &path), "its folder is a link; put a folder in its place");
    let dir = path.with_file_name("");
    fs::create_dir_all(&dir)?;
    let mut draft = NamedTempFile::with_suffix_in("~", dir)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok(draft.persist(path).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_has_a_path_exactly_if_that_is_read_back_as_it() {
        let long = "配".repeat(100);
        for ([namespace, group, data_id], has_path) in [
            (["public", "G", "app.yaml"], true),
            (["public", "..", "."], true),
            (["C:", "G", ".env"], true),
            (["public", "G.bak", "README.md"], true),
            (["public", "G", "app.bak"], false),
            (["public", ".git", "config"], false),
            ([".hidden", "G", "a"], false),
            (["public", "G", &long], false),
        ] {
            let key = ConfigKey::new(namespace, group, data_id).unwrap();
            assert_eq!(Layout::default().path(&key).is_some(), has_path, "{key}");
            for (namespace, group) in
                [None, Some(namespace)].into_iter().cartesian_product([None, Some(group)])
            {
                let (dir, layout) = (tempfile::tempdir().unwrap(), Layout::new(namespace, group).unwrap());
                let path = layout.path(&key).inspect(|path| write_content(dir.path(), path, "x").unwrap());
                let is_read_back = Folder::read(dir.path(), &layout).unwrap().files.contains_key(&key);
                assert_eq!(is_read_back, path.is_some(), "{key} at {layout}");
            }
        }
    }
}
