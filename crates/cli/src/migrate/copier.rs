//! One pass of a migration: chooses the configs to check, and runs a [`Mirror`] for each.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use itertools::Itertools;
use model::config::NamespaceId;

use super::accounts;
use super::inventory::Inventory;
use super::mirror::{LossyCopies, Mirror, Mirrored, SyncState};
use super::model::{Accounts, Key};
use super::nacos_client::Error;
use super::naming::{InstanceMirror, ServiceCopier};
use super::reader::Reader;
use super::removals::Removals;
use super::report::{Report, Step, Subject};
use super::rules::{RemovalPolicy, Rules};
use super::server::Server;
use crate::terminal::progress_bar;

pub const CONFIGS_AT_ONCE: usize = 16;

/// A listing shows no changes to metadata or betas, so each quick pass also reads this many configs, in
/// rotation.
const ROTATION_CONFIGS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Full,
    Quick,
}

pub struct Copier<'a> {
    pub source: Reader<'a>,
    pub target: &'a Server,
    pub rules: &'a Rules,
    /// The configs that have a beta on the source.
    pub with_beta: BTreeSet<Key>,
    pub removals: Removals,
    rotation_cursor: Option<Key>,
    /// The source's accounts at the first pass.
    first_accounts: Option<Accounts>,
    lossy_copies: Arc<LossyCopies>,
    /// `None` if the source is a dump, which holds no services, or if they are not wanted.
    services: Option<ServiceCopier<'a>>,
    instance_mirror: Option<&'a InstanceMirror<'a>>,
}

impl<'a> Copier<'a> {
    pub fn new(
        source: Reader<'a>,
        target: &'a Server,
        rules: &'a Rules,
        instance_mirror: Option<&'a InstanceMirror<'a>>,
    ) -> Self {
        let services = match source {
            Reader::Server(server) if rules.services => {
                Some(ServiceCopier::new(server.naming(), target.naming(), rules))
            }
            _ => None,
        };
        let removals = Removals::new(rules.removes);
        Self {
            source,
            target,
            rules,
            with_beta: BTreeSet::new(),
            removals,
            rotation_cursor: None,
            first_accounts: None,
            lossy_copies: Arc::default(),
            services,
            instance_mirror,
        }
    }

    /// Records each step in `report` at once, so that the report is complete even if the pass fails.
    pub async fn pass(&mut self, depth: Depth, report: &mut Report) -> Result<(), Error> {
        let inventory = Inventory::fetch(self.source, self.target, self.rules).await?;
        report.record_listings(&inventory.failures);
        let namespaces = self.namespaces_of_services(&inventory);
        self.instance_mirror.inspect(|mirror| mirror.add_namespaces(&namespaces));
        let checks_target_only = depth == Depth::Full && self.rules.removes != RemovalPolicy::Seen;
        let unlisted =
            inventory.only_on_target().filter(|key| checks_target_only || self.removals.has_seen(key));
        let mut keys: BTreeSet<_> =
            unlisted.chain(&self.with_beta).chain(report.failed_configs()).cloned().collect();
        match depth {
            Depth::Full => keys.extend(inventory.source.configs.keys().cloned()),
            Depth::Quick => {
                keys.extend(inventory.possibly_different().cloned().chain(self.next_in_rotation(&inventory)))
            }
        }
        self.copy(&inventory, keys, depth, report).await?;
        if let Some(services) = &mut self.services {
            services.pass(&namespaces, depth == Depth::Full, report).await?;
        }
        if self.rules.accounts && depth == Depth::Full {
            report.clear_account_problems();
            let now = self.source.accounts().await?;
            accounts::copy(&now, self.target.accounts(), self.rules, report).await?;
            accounts::report_revoked(self.first_accounts.get_or_insert_with(|| now.clone()), &now, report)?;
        }
        Ok(())
    }

    pub async fn copy(
        &mut self,
        inventory: &Inventory,
        keys: BTreeSet<Key>,
        depth: Depth,
        report: &mut Report,
    ) -> Result<(), Error> {
        self.removals.observe(inventory);
        self.put_namespaces(inventory, report).await?;

        let bar = progress_bar("Copying", keys.len(), depth == Depth::Full);
        let mirrors = keys.iter().map(|key| self.mirror(inventory, key)).collect();
        let mut lost = self.run_all(mirrors, bar, report).await?;
        if !lost.is_empty() {
            let later = Inventory::fetch(self.source, self.target, self.rules).await?;
            lost = self.removals.confirm(inventory, &later, lost);
        }

        // Each config is read again before its removal, as the first read may be old.
        let bar = progress_bar("Removing", lost.len(), depth == Depth::Full);
        let mirrors =
            lost.iter().map(|key| Mirror { removes: true, ..self.mirror(inventory, key) }).collect();
        self.run_all(mirrors, bar, report).await?;
        report.record(Subject::Removals, [], self.removals.withheld().map(Error::Other))?;
        self.remove_namespaces(inventory, report).await
    }

    /// Nacos cannot list the services of a namespace that is not named.
    fn namespaces_of_services(&self, Inventory { source, target, .. }: &Inventory) -> BTreeSet<String> {
        if !self.rules.namespaces.is_empty() {
            return self.rules.namespaces.iter().cloned().collect();
        }
        let created = source.namespaces.keys().chain(target.namespaces.keys()).map(String::as_str);
        let in_use = source.configs.keys().map(|key| key.namespace.as_str()).dedup();
        created.chain(in_use).chain([NamespaceId::DEFAULT]).map(String::from).collect()
    }

    /// Returns the configs whose removal waits to be confirmed.
    async fn run_all(
        &mut self,
        mirrors: Vec<Mirror<'_>>,
        bar: ProgressBar,
        report: &mut Report,
    ) -> Result<BTreeSet<Key>, Error> {
        let runs = stream::iter(&mirrors).map(async |mirror| (mirror.key, mirror.run().await));
        let (mut runs, mut lost) = (runs.buffer_unordered(CONFIGS_AT_ONCE), BTreeSet::new());
        while let Some((key, Mirrored { steps, errors, has_beta, state })) = runs.next().await {
            bar.inc(1);
            if has_beta {
                self.with_beta.insert(key.clone());
            } else {
                self.with_beta.remove(key);
            }
            match state {
                SyncState::Copied { is_bare } => report.has_bare_configs |= is_bare,
                SyncState::Lost => _ = lost.insert(key.clone()),
                SyncState::Gone => self.removals.forget(key),
                SyncState::Untouched => {}
            }
            report.record(Subject::Config(key.clone()), steps, errors)?;
        }
        Ok(lost)
    }

    fn mirror<'k>(&self, inventory: &Inventory, key: &'k Key) -> Mirror<'k>
    where
        'a: 'k,
    {
        Mirror {
            source: self.source,
            target: self.target,
            dry_run: self.rules.dry_run,
            key,
            may_be_on_target: !inventory.target_lacks(key),
            if_absent: self.removals.if_absent(inventory, key),
            removes: false,
            had_beta: self.with_beta.contains(key),
            lossy_copies: self.lossy_copies.clone(),
        }
    }

    fn next_in_rotation(&mut self, inventory: &Inventory) -> Vec<Key> {
        let rest = inventory
            .source
            .configs
            .range((self.rotation_cursor.take().map_or(Unbounded, Excluded), Unbounded));
        let next: Vec<_> = rest.take(ROTATION_CONFIGS).map(|(key, _)| key.clone()).collect();
        self.rotation_cursor = next.get(ROTATION_CONFIGS - 1).cloned();
        next
    }

    async fn put_namespaces(&self, inventory: &Inventory, report: &mut Report) -> Result<(), Error> {
        for (id, namespace) in &inventory.source.namespaces {
            let on_target = inventory.target.namespaces.get(id);
            if on_target != Some(namespace) && !self.target.aliases_default(id) {
                let step = if on_target.is_some() { Step::Update } else { Step::Create };
                self.edit_namespace(
                    id,
                    step,
                    self.target.put_namespace(id, namespace, on_target.is_none()),
                    report,
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn remove_namespaces(&mut self, inventory: &Inventory, report: &mut Report) -> Result<(), Error> {
        for id in inventory.target.namespaces.keys() {
            if !self.removals.may_remove_namespace(inventory, id) {
                continue;
            }
            match self.source.lacks_namespace(id).await {
                Ok(true) => {
                    self.edit_namespace(id, Step::Remove, self.target.remove_namespace(id), report).await?;
                    self.removals.forget_namespace(id);
                }
                Ok(false) => {}
                Err(error) => report.record(Subject::Namespace(id.clone()), [], [error])?,
            }
        }
        Ok(())
    }

    async fn edit_namespace(
        &self,
        id: &str,
        step: Step,
        write: impl Future<Output = Result<(), Error>>,
        report: &mut Report,
    ) -> Result<(), Error> {
        let error = if self.rules.dry_run { None } else { write.await.err() };
        report.record(Subject::Namespace(id.into()), error.is_none().then_some(step), error)
    }
}
