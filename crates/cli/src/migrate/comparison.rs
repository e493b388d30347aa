//! The last step: both servers are listed afresh, and the md5 of each config and beta is compared.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use model::config::Md5;

use super::copier::{CONFIGS_AT_ONCE, Copier};
use super::model::{Beta, Key, Version};
use super::nacos_client::Trouble;
use super::reader::Reader;
use super::survey::Survey;
use crate::terminal::{progress_bar, say};

pub struct Comparison {
    pub survey: Survey,
    /// With how they differ.
    pub differing: BTreeMap<Key, String>,
    /// On the target alone, and no business of this run.
    strays: BTreeSet<Key>,
}

impl Comparison {
    pub async fn make(copier: &Copier<'_>) -> Result<Self, Trouble> {
        let survey = Survey::take(copier.source, copier.target, copier.rules).await?;
        let (lost, strays): (BTreeSet<_>, BTreeSet<_>) =
            survey.only_on_target().partition(|key| copier.removals.has_seen(key));
        // Where the listings disagree, they may only have been made at different times.
        let doubtful: BTreeSet<_> = survey.in_doubt().chain(lost).chain(&copier.with_beta).collect();

        let (bar, mut differing) = (progress_bar("Comparing", doubtful.len(), true), BTreeMap::new());
        let checks = stream::iter(doubtful).map(async |key| (key, difference(copier, key).await));
        let mut checks = checks.buffer_unordered(CONFIGS_AT_ONCE);
        while let Some((key, found)) = checks.next().await {
            bar.inc(1);
            let found = found.or_else(|trouble| trouble.unless_down().map(Some))?;
            differing.extend(found.map(|how| (key.clone(), how)));
        }
        drop(checks);
        let strays = strays.into_iter().cloned().collect();
        Ok(Self { survey, differing, strays })
    }

    pub fn is_clean(&self) -> bool {
        self.differing.is_empty() && self.survey.failures.is_empty()
    }

    pub fn print(&self) {
        self.strays.iter().for_each(|key| say(format_args!("only on the target: {key}")));
        if !self.strays.is_empty() {
            say("Those were left as they are. See --prune.");
        }
        self.survey
            .failures
            .iter()
            .for_each(|(id, cause)| say(format_args!("not compared: the configs in {id}: {cause}")));
        self.differing.iter().for_each(|(key, how)| say(format_args!("differs: {key}: {how}")));
        let equal = self.survey.source.configs.keys().filter(|key| !self.differing.contains_key(key)).count();
        say(format_args!("Compared by md5: {equal} equal, {} not.", self.differing.len()));
    }
}

async fn difference(copier: &Copier<'_>, key: &Key) -> Result<Option<String>, Trouble> {
    let md5s = async |server: Reader| {
        let config = server.config(key).await?.as_ref().map(Version::md5);
        let beta = if copier.with_beta.contains(key) { server.beta(key).await? } else { Beta::None };
        Ok([config, if let Beta::Running(beta) = beta { Some(beta.md5()) } else { None }])
    };
    let (there, here) = tokio::try_join!(md5s(copier.source), md5s(Reader::Server(copier.target)))?;
    let show = |md5: Option<Md5>| md5.map_or("absent".into(), |md5| md5.to_string());
    let mut pairs = ["it", "its beta"].into_iter().zip(there.into_iter().zip(here));
    let found = pairs.find(|(_, (there, here))| there != here);
    Ok(found.map(|(what, (there, here))| {
        format!("{what} is {} on the source, and {} on the target", show(there), show(here))
    }))
}
