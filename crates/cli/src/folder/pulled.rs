//! `.raftconf.pulled`, in which `pull` records the version of each file. The server cannot store this,
//! because a user who pulls may have no write access.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use model::config::{ConfigKey, Md5};

use super::files::{read_control_file, write_content};

const HEADER: &str =
    "# raftconf pull writes this file, and raftconf apply reads it. Commit it with the configs.\n";

/// The revision and the md5 of each config.
#[derive(Default, Clone, PartialEq, Eq)]
pub struct PulledVersions(pub BTreeMap<ConfigKey, (u64, Md5)>);

impl PulledVersions {
    pub const FILE: &str = ".raftconf.pulled";

    pub fn read(root: &Path) -> Result<Self> {
        let parse = |line: &str| {
            let (key, revision, md5) = line.split_whitespace().collect_tuple()?;
            Some((ConfigKey::parse(key).ok()?, (revision.parse().ok()?, Md5::parse(md5).ok()?)))
        };
        read_control_file(root, Self::FILE, |text| {
            let lines =
                (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
            let versions = lines.map(|(number, line)| {
                parse(line).with_context(|| {
                    format!(
                        "line {number} is not as pull wrote it; correct it, or remove the file and pull again"
                    )
                })
            });
            versions.try_collect().map(Self)
        })
    }

    /// Writes one line for each config, so that Git can merge the file.
    pub fn write(&self, root: &Path) -> Result<()> {
        let lines = self.0.iter().map(|(key, (revision, md5))| format!("{key} {revision} {md5}\n"));
        write_content(root, Path::new(Self::FILE), &lines.fold(HEADER.to_owned(), |text, line| text + &line))
    }
}
