//! The last step of a migration: lists both servers again, and compares the md5 of each config and beta.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use model::config::Md5;

use super::copier::{CONFIGS_AT_ONCE, Copier};
use super::inventory::Inventory;
use super::model::{Beta, Key, Version};
use super::nacos_client::Error;
use super::reader::Reader;
use crate::terminal::{print_line, progress_bar};

pub struct Comparison {
    pub inventory: Inventory,
    /// Each config that differs, with a description of the difference.
    pub differing: BTreeMap<Key, String>,
    /// The configs that only the target has, and that this run never saw on the source.
    unrelated: BTreeSet<Key>,
}

impl Comparison {
    pub async fn run(copier: &Copier<'_>) -> Result<Self, Error> {
        let inventory = Inventory::fetch(copier.source, copier.target, copier.rules).await?;
        let (lost, unrelated): (BTreeSet<_>, BTreeSet<_>) =
            inventory.only_on_target().partition(|key| copier.removals.has_seen(key));
        // Listings may disagree only because they were taken at different times, so these configs are read
        // again.
        let to_check: BTreeSet<_> =
            inventory.possibly_different().chain(lost).chain(&copier.with_beta).collect();

        let (bar, mut differing) = (progress_bar("Comparing", to_check.len(), true), BTreeMap::new());
        let checks = stream::iter(to_check).map(async |key| (key, difference(copier, key).await));
        let mut checks = checks.buffer_unordered(CONFIGS_AT_ONCE);
        while let Some((key, found)) = checks.next().await {
            bar.inc(1);
            let found = found.or_else(|error| error.into_nonfatal().map(Some))?;
            differing.extend(found.map(|how| (key.clone(), how)));
        }
        drop(checks);
        let unrelated = unrelated.into_iter().cloned().collect();
        Ok(Self { inventory, differing, unrelated })
    }

    pub fn is_clean(&self) -> bool {
        self.differing.is_empty() && self.inventory.failures.is_empty()
    }

    pub fn print(&self) {
        self.unrelated.iter().for_each(|key| print_line(format_args!("only on the target: {key}")));
        if !self.unrelated.is_empty() {
            print_line("Those were left as they are. See --prune.");
        }
        self.inventory
            .failures
            .iter()
            .for_each(|(id, cause)| print_line(format_args!("not compared: the configs in {id}: {cause}")));
        self.differing.iter().for_each(|(key, how)| print_line(format_args!("differs: {key}: {how}")));
        let equal =
            self.inventory.source.configs.keys().filter(|key| !self.differing.contains_key(key)).count();
        print_line(format_args!("Compared by md5: {equal} equal, {} not.", self.differing.len()));
    }
}

async fn difference(copier: &Copier<'_>, key: &Key) -> Result<Option<String>, Error> {
    let md5s = async |server: Reader| {
        let config = server.config(key).await?.as_ref().map(Version::md5);
        let beta = if copier.with_beta.contains(key) { server.beta(key).await? } else { Beta::None };
        Ok::<_, Error>([config, if let Beta::Running(beta) = beta { Some(beta.md5()) } else { None }])
    };
    let (on_source, on_target) = tokio::try_join!(md5s(copier.source), md5s(Reader::Server(copier.target)))?;
    let show = |md5: Option<Md5>| md5.map_or("absent".into(), |md5| md5.to_string());
    let mut pairs = ["it", "its beta"].into_iter().zip(on_source.into_iter().zip(on_target));
    let found = pairs.find(|(_, (on_source, on_target))| on_source != on_target);
    Ok(found.map(|(what, (on_source, on_target))| {
        format!("{what} is {} on the source, and {} on the target", show(on_source), show(on_target))
    }))
}
