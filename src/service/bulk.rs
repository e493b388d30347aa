//! Import, clone and removal of many configs. Each is one write, so all of it takes effect or none.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use tokio::time::Instant;

use super::search::Load;
use super::{Note, Obstacle, Record, Selection, Service, ServiceError, Validation};
use crate::access::Need;
use crate::budget::{self, cost};
use crate::domain::{
    Action, Caller, Condition, ConfigId, ConfigKey, Counters, Draft, Expected, Invalid, NamespaceId,
    Operation, Paging, Refusal, Revision, Right,
};
use crate::storage::View;

/// What an import does about configs that exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// Write nothing at all.
    Abort,
    Skip,
    Overwrite,
}

pub struct Destination {
    /// It must exist, so that a slip of the pen does not hide what is imported.
    pub namespace: NamespaceId,
    pub policy: Policy,
    pub author: String,
    /// If it is empty, the history says which kind of call it was.
    pub message: String,
    pub validation: Validation,
    /// The revision of a forecast. Nothing that has changed or gone since is written.
    pub foreseen_at: Option<Revision>,
}

#[derive(Debug, Clone)]
pub struct Incoming {
    pub group: String,
    pub data_id: String,
    pub draft: Draft,
}

impl Incoming {
    pub(super) fn key_in(&self, namespace: &NamespaceId) -> Result<ConfigKey, Invalid> {
        let Self { group, data_id, .. } = self;
        ConfigKey::new(namespace.as_str(), group, data_id)
            .map_err(|cause| cause.within(format_args!("{group:.128}/{data_id:.256}")))
    }
}

/// A config to clone. A name that is `None` stays as it is.
pub struct Original {
    pub id: ConfigId,
    pub group: Option<String>,
    pub data_id: Option<String>,
}

/// Each config is in one of the lists.
#[derive(Debug, Default)]
pub struct Report {
    pub written: Vec<ConfigKey>,
    pub skipped: Vec<ConfigKey>,
    /// Those that exist under [`Policy::Abort`]. If there are any, all others are skipped.
    pub conflicts: Vec<ConfigKey>,
}

impl Service {
    pub async fn import(
        &self,
        caller: &Caller,
        to: Destination,
        configs: Vec<Incoming>,
    ) -> Result<Report, ServiceError> {
        self.bring_in(caller, to, configs, "import").await
    }

    pub async fn clone_configs(
        &self,
        caller: &Caller,
        to: Destination,
        originals: Vec<Original>,
    ) -> Result<Report, ServiceError> {
        let ids = originals.iter().map(|original| original.id).collect();
        let records = self.search(caller, Selection::Ids(ids), Paging::ALL).await?.items;
        let copies = crate::blocking::long(move || copy(originals, &records)).await?;
        self.bring_in(caller, to, copies, "clone").await
    }

    /// Unknown ids are passed over.
    pub async fn remove_by_id(
        &self,
        caller: &Caller,
        author: String,
        ids: HashSet<ConfigId>,
    ) -> Result<(), ServiceError> {
        let found = self.list_for(Right::Write, caller, Selection::Ids(ids), Paging::ALL).await?.items;
        let removals = found.into_iter().map(|(key, config)| Operation {
            key,
            // Another config may have taken the key since.
            condition: Condition::OneOf(vec![Expected::Absent, Expected::Id(config.id)]),
            action: Action::Remove,
        });
        self.write(caller, Note { author, message: String::new() }.on(removals.collect(), "")).await?;
        Ok(())
    }

    async fn bring_in(
        &self,
        caller: &Caller,
        Destination { namespace, policy, author, message, validation, foreseen_at }: Destination,
        configs: Vec<Incoming>,
        kind: &str,
    ) -> Result<Report, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::See(&namespace))?;
        let (report, operations) = self
            .scan(move |view| {
                view.namespace(&namespace)?.ok_or_else(|| Refusal::NoSuchNamespace(namespace.clone()))?;
                let mut plan = Plan { foreseen_at, counters: view.counters()?, ..Plan::default() };
                for incoming in configs {
                    let key = incoming.key_in(&namespace)?;
                    // The write checks too, but the report tells which of the others exist.
                    permit.check(Need::Config(Right::Write, &key))?;
                    plan.add(view, policy, key, incoming.draft)?;
                }
                plan.close()
            })
            .await?;
        if !operations.is_empty() {
            let request = Note { author, message }.on(operations, kind);
            self.commit(self.admit_writer(caller).await?, request, validation, Instant::now()).await?;
        }
        Ok(report)
    }
}

#[derive(Default)]
struct Plan {
    foreseen_at: Option<Revision>,
    counters: Counters,
    report: Report,
    operations: Vec<Operation>,
}

impl Plan {
    fn add(&mut self, view: &View, policy: Policy, key: ConfigKey, draft: Draft) -> Result<(), ServiceError> {
        let stored = view.config(&key)?;
        let Report { written, skipped, conflicts } = &mut self.report;
        if stored.is_some() && policy != Policy::Overwrite {
            let list = if policy == Policy::Abort { conflicts } else { skipped };
            list.push(key);
            return Ok(());
        }
        // Of a config that is absent, only the history tells when it went.
        let last_change = || match &stored {
            Some(now) => Ok(Some(self.counters.revision_of(now))),
            None => view.history(&key).next().transpose().map(|last| last.map(|last| last.revision)),
        };
        let condition = match self.foreseen_at {
            Some(seen) if last_change()? > Some(seen) => return Err(Obstacle::Unforeseen(key).into()),
            None if policy == Policy::Overwrite => Condition::Always,
            _ => Expected::as_read(stored.as_ref(), &self.counters).into(),
        };
        let action = Action::Publish(draft.over(&key, stored.as_ref()));
        written.push(key.clone());
        self.operations.push(Operation { key, condition, action });
        Ok(())
    }

    fn close(mut self) -> Result<(Report, Vec<Operation>), ServiceError> {
        let Report { written, skipped, conflicts } = &mut self.report;
        if let Some(key) = written.iter().chain(&*skipped).chain(&*conflicts).duplicates().next() {
            return Err(Invalid::Repeated.within(key).into());
        }
        if !conflicts.is_empty() {
            skipped.append(written);
            self.operations.clear();
        }
        Ok((self.report, self.operations))
    }
}

fn copy(originals: Vec<Original>, records: &[Record]) -> Result<Vec<Incoming>, ServiceError> {
    let by_id: HashMap<_, _> = records.iter().map(|record| (record.config.id, record)).collect();
    // One config may be cloned many times.
    let mut load = Load::default();
    for Record { config, .. } in originals.iter().filter_map(|original| by_id.get(&original.id)) {
        load.add(config, config.bytes)?;
        budget::take(cost::of_text(config.bytes as usize))?;
    }
    let copies = originals.into_iter().map(|Original { id, group, data_id }| {
        let Record { key, config, content, .. } = by_id.get(&id).ok_or(ServiceError::NoSuchId(id))?;
        Ok(Incoming {
            group: group.unwrap_or_else(|| key.group().into()),
            data_id: data_id.unwrap_or_else(|| key.data_id().into()),
            draft: Draft::copy_of(config.clone(), content.clone()),
        })
    });
    copies.collect()
}
