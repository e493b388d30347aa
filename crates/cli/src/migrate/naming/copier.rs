//! Makes the settings and the persistent instances of the target's services equal to the source's.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use itertools::Itertools;
use model::naming::{Cluster, Instance, InstanceKey, ServiceKey, Settings};

use super::SERVICES_AT_ONCE;
use super::replies::Stored;
use super::routes::NamingRoutes;
use super::schedule::Schedule;
use crate::migrate::nacos_client::Error;
use crate::migrate::report::{Report, Step, Subject};
use crate::migrate::rules::{RemovalPolicy, Rules};

pub struct ServiceCopier<'a> {
    source: NamingRoutes<'a>,
    target: NamingRoutes<'a>,
    rules: &'a Rules,
    on_source: Schedule,
    on_target: Schedule,
    /// The services that had anything to carry in this run, each with the persistent instances that it had.
    carried: BTreeMap<ServiceKey, BTreeSet<InstanceKey>>,
}

#[derive(Default)]
struct Copied {
    steps: Vec<(Subject, Step)>,
    errors: Vec<Error>,
    carried: Option<BTreeSet<InstanceKey>>,
}

impl<'a> ServiceCopier<'a> {
    pub fn new(source: NamingRoutes<'a>, target: NamingRoutes<'a>, rules: &'a Rules) -> Self {
        let (on_source, on_target) = Default::default();
        Self { source, target, rules, on_source, on_target, carried: BTreeMap::new() }
    }

    pub async fn pass(
        &mut self,
        namespaces: &BTreeSet<String>,
        is_full: bool,
        report: &mut Report,
    ) -> Result<(), Error> {
        self.on_source.refresh(self.source, namespaces, report).await?;
        report.set_config_only(self.on_source.is_denied() && self.carried.is_empty());
        if self.on_source.all().next().is_some() || self.removes_services() {
            self.on_target.refresh(self.target, namespaces, report).await?;
        }
        let all = self.on_source.all().chain(self.on_target.all().filter(|_| self.removes_services()));
        let keys: BTreeSet<_> = self.on_source.due().chain(all.filter(|_| is_full)).cloned().collect();
        let runs = stream::iter(keys).map(async |key| {
            let mut done = Copied::default();
            let error = self.copy(&key, &mut done).await.err();
            done.errors.extend(error);
            (key, done)
        });
        let mut unavailable = Ok(());
        let mut runs = runs.buffer_unordered(SERVICES_AT_ONCE);
        let mut finished = Vec::new();
        while let (Ok(()), Some((key, Copied { steps, errors, carried }))) = (&unavailable, runs.next().await)
        {
            finished.push((key.clone(), carried, errors.is_empty()));
            report.add_steps(steps);
            unavailable = report.record(Subject::Service(key), [], errors);
        }
        drop(runs);
        for (key, carried, is_done) in finished {
            if is_done {
                self.on_source.mark_done(&key);
            }
            self.carried.extend(carried.map(|instances| (key, instances)));
        }
        unavailable
    }

    /// A source that lacks a whole service may have lost its data, so only `--prune` in a single run acts on that.
    fn removes_services(&self) -> bool {
        self.rules.removes == RemovalPolicy::All { allow_mass_removal: true } && self.on_source.is_complete()
    }

    async fn copy(&self, key: &ServiceKey, done: &mut Copied) -> Result<(), Error> {
        let wanted = match self.on_source.lists(key) {
            true => self.source.stored(key).await?,
            false if self.removes_services() => Stored::default(),
            false => return Ok(()),
        };
        done.errors.extend(wanted.unsupported.iter().cloned().map(Error::Other));
        let (prunes, earlier) =
            (matches!(self.rules.removes, RemovalPolicy::All { .. }), self.carried.get(key));
        let has_settings = wanted.settings != Settings::default();
        if !has_settings && wanted.persistent.is_empty() && earlier.is_none() && !prunes {
            return Ok(());
        }
        done.carried = Some(earlier.into_iter().flatten().chain(wanted.persistent.keys()).cloned().collect());
        let exists = self.on_target.lists(key);
        let found = if exists { self.target.stored(key).await? } else { Stored::default() };

        // Removals come first, as an address that has moved to another cluster would be removed by its old key.
        for instance in found.persistent.values().filter(|one| !wanted.persistent.contains_key(&one.key)) {
            if prunes || earlier.is_some_and(|earlier| earlier.contains(&instance.key)) {
                self.execute(
                    subject(key, instance),
                    Step::Remove,
                    self.target.deregister(key, instance),
                    done,
                )
                .await?;
            }
        }
        for instance in wanted.persistent.values() {
            self.copy_instance(key, instance, found.persistent.get(&instance.key), done).await?;
        }
        if found.settings != wanted.settings && (has_settings || prunes || earlier.is_some()) {
            let is_new = !exists && wanted.persistent.is_empty();
            if is_new && !self.target.is_raftconf {
                let cause =
                    "Nacos keeps no settings for a service without instances; run again once it has one";
                return Err(Error::Other(cause.into()));
            }
            let (step, write) = (
                if exists { Step::Update } else { Step::Create },
                self.put_settings(key, &wanted.settings, &found.settings, is_new),
            );
            self.execute(Subject::Service(key.clone()), step, write, done).await?;
        }
        done.carried = Some(wanted.persistent.into_keys().collect());
        Ok(())
    }

    async fn copy_instance(
        &self,
        key: &ServiceKey,
        wanted: &Instance,
        found: Option<&Instance>,
        done: &mut Copied,
    ) -> Result<(), Error> {
        match found {
            Some(found) if found == wanted => Ok(()),
            // A target that probes the instance has its own view of its health.
            Some(found) if *wanted == Instance { is_healthy: wanted.is_healthy, ..found.clone() } => {
                if !self.rules.dry_run && self.target.set_health(key, wanted).await? {
                    done.steps.push((subject(key, wanted), Step::Update));
                }
                Ok(())
            }
            _ => {
                let step = if found.is_some() { Step::Update } else { Step::Create };
                self.execute(subject(key, wanted), step, self.target.register(key, wanted), done).await
            }
        }
    }

    async fn put_settings(
        &self,
        key: &ServiceKey,
        wanted: &Settings,
        found: &Settings,
        is_new: bool,
    ) -> Result<(), Error> {
        self.target.put_service(key, wanted, is_new).await?;
        for name in wanted.clusters.keys().chain(found.clusters.keys()).unique() {
            self.target
                .put_cluster(key, name, wanted.clusters.get(name).unwrap_or(&Cluster::default()))
                .await?;
        }
        Ok(())
    }

    async fn execute(
        &self,
        subject: Subject,
        step: Step,
        write: impl Future<Output = Result<(), Error>>,
        done: &mut Copied,
    ) -> Result<(), Error> {
        if !self.rules.dry_run {
            write.await?;
        }
        done.steps.push((subject, step));
        Ok(())
    }
}

fn subject(service: &ServiceKey, instance: &Instance) -> Subject {
    Subject::Instance(service.clone(), instance.key.clone())
}
