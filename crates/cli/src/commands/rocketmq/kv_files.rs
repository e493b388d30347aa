//! The `kvConfig.json` files of RocketMQ's name servers. Each server keeps its own, so they may disagree.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use client::Exit;
use client::types::KvNamespaces;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KvFile {
    pub config_table: KvNamespaces,
}

/// Returns each key with the value of the first file that has it, and a report for each on which the files disagree.
pub fn read_all(paths: &[PathBuf]) -> Result<(KvNamespaces, Vec<String>)> {
    let files: Vec<_> = paths.iter().map(|path| read(path)).try_collect()?;
    let mut merged = KvNamespaces::new();
    for (namespace, table) in files.iter().rev().flatten() {
        merged.entry(namespace.clone()).or_default().extend(table.clone());
    }
    let keys = merged.iter().flat_map(|(namespace, table)| table.keys().map(move |key| (namespace, key)));
    let disagreements = keys.filter_map(|(namespace, key)| {
        let values = || files.iter().map(|file| file.get(namespace)?.get(key));
        let said = paths.iter().zip(values()).map(|(path, value)| match value {
            Some(value) => format!("{value:?} in {}", path.display()),
            None => format!("missing from {}", path.display()),
        });
        (!values().all_equal()).then(|| format!("{namespace}/{key} is {}", said.format(", and ")))
    });
    let disagreements = disagreements.collect();
    Ok((merged, disagreements))
}

fn read(path: &Path) -> Result<KvNamespaces> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    match serde_json::from_str::<KvFile>(text.trim_start_matches('\u{feff}')) {
        Ok(file) => Ok(file.config_table),
        Err(error) => {
            // RocketMQ 5 writes the file in place, so a crash can leave a part of it.
            let advice = if error.is_eof() {
                "; if it was cut short, try the kvConfig.json.bak beside it"
            } else {
                ""
            };
            Err(Exit::Invalid
                .because(format_args!("{} is no kvConfig.json: {error}{advice}", path.display())))
        }
    }
}
