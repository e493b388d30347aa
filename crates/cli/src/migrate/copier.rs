//! One pass: chooses the configs to look at, and has each of them mirrored.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;

use super::mirror::{Mirror, Mirrored, NotHeld, Standing};
use super::model::{Accounts, Key};
use super::nacos_client::Trouble;
use super::reader::Reader;
use super::removals::Removals;
use super::report::{Report, Step, Subject};
use super::server::Server;
use super::survey::Survey;
use super::{Removes, Rules, accounts};
use crate::terminal::progress_bar;

pub const CONFIGS_AT_ONCE: usize = 16;

/// A listing shows only content. So a quick pass also reads this many configs in full, in turn.
const ROLLING_CONFIGS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Full,
    Quick,
}

pub struct Copier<'a> {
    pub source: Reader<'a>,
    pub target: &'a Server,
    pub rules: &'a Rules,
    /// Those with a beta on the source.
    pub with_beta: BTreeSet<Key>,
    pub removals: Removals,
    rolled_to: Option<Key>,
    /// As the first pass has found them on the source.
    first_accounts: Option<Accounts>,
    not_held: Arc<NotHeld>,
}

impl<'a> Copier<'a> {
    pub fn new(source: Reader<'a>, target: &'a Server, rules: &'a Rules) -> Self {
        let removals = Removals::new(rules.removes);
        Self {
            source,
            target,
            rules,
            with_beta: BTreeSet::new(),
            removals,
            rolled_to: None,
            first_accounts: None,
            not_held: Arc::default(),
        }
    }

    /// What is done goes into `report` at once, so that it is there after a failure too.
    pub async fn pass(&mut self, depth: Depth, report: &mut Report) -> Result<(), Trouble> {
        let survey = Survey::take(self.source, self.target, self.rules).await?;
        report.note_listings(&survey.failures);
        let looks_at_strays = depth == Depth::Full && self.rules.removes != Removes::Seen;
        let unlisted = survey.only_on_target().filter(|key| looks_at_strays || self.removals.has_seen(key));
        let mut keys: BTreeSet<_> =
            unlisted.chain(&self.with_beta).chain(report.troubled_configs()).cloned().collect();
        match depth {
            Depth::Full => keys.extend(survey.source.configs.keys().cloned()),
            Depth::Quick => keys.extend(survey.in_doubt().cloned().chain(self.roll(&survey))),
        }
        self.copy(&survey, keys, depth, report).await?;
        if self.rules.accounts && depth == Depth::Full {
            report.forget_accounts();
            let now = self.source.accounts().await?;
            accounts::copy(&now, self.target.accounts(), self.rules, report).await?;
            accounts::list_withdrawn(self.first_accounts.get_or_insert_with(|| now.clone()), &now, report)?;
        }
        Ok(())
    }

    pub async fn copy(
        &mut self,
        survey: &Survey,
        keys: BTreeSet<Key>,
        depth: Depth,
        report: &mut Report,
    ) -> Result<(), Trouble> {
        self.removals.see(survey);
        self.put_namespaces(survey, report).await?;

        let bar = progress_bar("Copying", keys.len(), depth == Depth::Full);
        let mirrors = keys.iter().map(|key| self.mirror(survey, key)).collect();
        let mut lost = self.run_all(mirrors, bar, report).await?;
        if !lost.is_empty() {
            let later = Survey::take(self.source, self.target, self.rules).await?;
            lost = self.removals.confirm(survey, &later, lost);
        }

        // Each is read again, as the first read may be long ago.
        let bar = progress_bar("Removing", lost.len(), depth == Depth::Full);
        let mirrors = lost.iter().map(|key| Mirror { removes: true, ..self.mirror(survey, key) }).collect();
        self.run_all(mirrors, bar, report).await?;
        report.note(Subject::Removals, [], self.removals.spared().map(Trouble::Other))?;
        self.remove_namespaces(survey, report).await
    }

    /// Returns the configs whose removal waits to be confirmed.
    async fn run_all(
        &mut self,
        mirrors: Vec<Mirror<'_>>,
        bar: ProgressBar,
        report: &mut Report,
    ) -> Result<BTreeSet<Key>, Trouble> {
        let runs = stream::iter(&mirrors).map(async |mirror| (mirror.key, mirror.run().await));
        let (mut runs, mut lost) = (runs.buffer_unordered(CONFIGS_AT_ONCE), BTreeSet::new());
        while let Some((key, Mirrored { steps, troubles, has_beta, standing })) = runs.next().await {
            bar.inc(1);
            if has_beta {
                self.with_beta.insert(key.clone());
            } else {
                self.with_beta.remove(key);
            }
            match standing {
                Standing::Copied { is_bare } => report.has_bare_configs |= is_bare,
                Standing::Lost => _ = lost.insert(key.clone()),
                Standing::Gone => self.removals.forget(key),
                Standing::Untouched => {}
            }
            report.note(Subject::Config(key.clone()), steps, troubles)?;
        }
        Ok(lost)
    }

    fn mirror<'k>(&self, survey: &Survey, key: &'k Key) -> Mirror<'k>
    where
        'a: 'k,
    {
        Mirror {
            source: self.source,
            target: self.target,
            dry_run: self.rules.dry_run,
            key,
            may_be_on_target: !survey.target_lacks(key),
            if_absent: self.removals.if_absent(survey, key),
            removes: false,
            had_beta: self.with_beta.contains(key),
            not_held: self.not_held.clone(),
        }
    }

    fn roll(&mut self, survey: &Survey) -> Vec<Key> {
        let rest =
            survey.source.configs.range((self.rolled_to.take().map_or(Unbounded, Excluded), Unbounded));
        let next: Vec<_> = rest.take(ROLLING_CONFIGS).map(|(key, _)| key.clone()).collect();
        self.rolled_to = next.get(ROLLING_CONFIGS - 1).cloned();
        next
    }

    async fn put_namespaces(&self, survey: &Survey, report: &mut Report) -> Result<(), Trouble> {
        for (id, namespace) in &survey.source.namespaces {
            let here = survey.target.namespaces.get(id);
            if here != Some(namespace) && !self.target.takes_for_default(id) {
                let step = if here.is_some() { Step::Update } else { Step::Create };
                self.edit_namespace(
                    id,
                    step,
                    self.target.put_namespace(id, namespace, here.is_none()),
                    report,
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn remove_namespaces(&mut self, survey: &Survey, report: &mut Report) -> Result<(), Trouble> {
        for id in survey.target.namespaces.keys() {
            if !self.removals.may_remove_namespace(survey, id) {
                continue;
            }
            match self.source.lacks_namespace(id).await {
                Ok(true) => {
                    self.edit_namespace(id, Step::Remove, self.target.remove_namespace(id), report).await?;
                    self.removals.forget_namespace(id);
                }
                Ok(false) => {}
                Err(trouble) => report.note(Subject::Namespace(id.clone()), [], [trouble])?,
            }
        }
        Ok(())
    }

    async fn edit_namespace(
        &self,
        id: &str,
        step: Step,
        write: impl Future<Output = Result<(), Trouble>>,
        report: &mut Report,
    ) -> Result<(), Trouble> {
        let trouble = if self.rules.dry_run { None } else { write.await.err() };
        report.note(Subject::Namespace(id.into()), trouble.is_none().then_some(step), trouble)
    }
}
