//! Several configs written at one revision, or read at one.

use std::collections::HashSet;

use itertools::Itertools;
use tokio::time::Instant;

use super::namespaces::check_namespaces;
use super::search::Load;
use super::writes::{Validation, check_syntax};
use super::{Missing, Obstacle, Service, ServiceError, WriteRequest};
use crate::access::{Need, Permit};
use crate::blocking;
use crate::budget::{self, cost};
use crate::domain::{
    Action, Caller, CommandVersion, Condition, Config, ConfigKey, Content, Counters, Draft, Edition,
    Editions, Event, Filter, Invalid, Ledger, Operation, Page, Paging, Release, Revision, Right, VariantName,
};
use crate::storage::View;

/// Who makes a change, and why.
pub struct Note {
    /// See [`WriteRequest::author`].
    pub author: String,
    pub message: String,
}

pub struct ReleaseRequest {
    pub note: Note,
    pub steps: Vec<Step>,
    /// Whether to check the syntax of all that is not declared to be plain text.
    pub validates: bool,
    pub dry_run: bool,
}

pub struct Step {
    pub key: ConfigKey,
    pub condition: Condition,
    /// `None` removes the config, which must exist.
    pub draft: Option<Draft>,
}

/// The variants of the configs that a write is about. Their clients do not get it.
pub type Running = Vec<(ConfigKey, VariantName)>;

/// What was read, all at the revision of `counters`.
pub struct Reading<T> {
    pub counters: Counters,
    pub found: T,
}

/// What a key holds, which may be nothing.
pub struct Holding {
    pub key: ConfigKey,
    pub editions: Editions,
    /// The formal one, where it is asked for.
    pub content: Option<Content>,
}

impl Note {
    /// `usual` stands in for an empty message.
    pub(super) fn on(self, operations: Vec<Operation>, usual: impl ToString) -> WriteRequest {
        let message = if self.message.is_empty() { usual.to_string() } else { self.message };
        WriteRequest { author: self.author, message, operations, stamp: None }
    }
}

impl Service {
    /// All steps take effect at the revision that it returns, or none does. A dry run returns `None`.
    pub async fn release(
        &self,
        caller: &Caller,
        ReleaseRequest { note, steps, validates, dry_run }: ReleaseRequest,
    ) -> Result<(Option<Revision>, Running), ServiceError> {
        let permit = self.admit_editor(caller).await?;
        let is_checked = |draft: &Draft| draft.is_checked(validates);
        let checked = steps.iter().map(|step| step.draft.as_ref().is_some_and(is_checked)).collect_vec();
        let planned = self.scan(move |view| {
            let operations = plan(view, &permit, steps, dry_run)?;
            Ok((rehearse(view, &operations)?, operations, permit))
        });
        let (running, operations, permit) = planned.await?;
        let request = note.on(check_syntax(operations, checked).await?, "");
        if dry_run {
            return Ok(blocking::long(move || request.check_limits()).await.map(|()| (None, running))?);
        }
        Ok((Some(self.commit(permit, request, Validation::Off, Instant::now()).await?), running))
    }

    /// Adds an operation that a write can do without, unless a member is too old to know it.
    pub(super) async fn add_if_known(
        &self,
        operations: &mut Vec<Operation>,
        extra: Operation,
    ) -> Result<(), ServiceError> {
        // These writes need this version in any case, and a new cluster agrees on all versions at once.
        self.consensus.require_commands(CommandVersion::RELEASES, Instant::now()).await?;
        let in_use = self.look_up(|view| Ok(view.standing()?.commands)).await?;
        operations.extend((extra.version() <= in_use).then_some(extra));
        Ok(())
    }

    /// In the order of `keys`.
    pub async fn read_together(
        &self,
        caller: &Caller,
        keys: Vec<ConfigKey>,
        with_content: bool,
    ) -> Result<Reading<Vec<Holding>>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        self.scan(move |view| {
            permit.check(Need::Login)?;
            let mut load = Load::default();
            let holdings = keys.into_iter().map(|key| {
                permit.check(Need::Config(Right::Read, &key))?;
                holding(view, key, with_content, &mut load)
            });
            let found: Vec<_> = holdings.try_collect()?;
            record_export(&permit, &found);
            Ok(Reading { found, counters: view.counters()? })
        })
        .await
    }

    /// One page of the configs that match.
    pub async fn browse(
        &self,
        caller: &Caller,
        filter: Filter,
        paging: Paging,
        with_content: bool,
    ) -> Result<Reading<Page<Holding>>, ServiceError> {
        let (permit, selection) = (self.admit_reader(caller).await?, super::Selection::Matching(filter));
        self.scan(move |view| {
            let (found, mut load) = (selection.find(view, &permit, Right::Read)?, Load::default());
            let found = paging.cut(found, |(key, _)| holding(view, key, with_content, &mut load))?;
            record_export(&permit, &found.items);
            Ok(Reading { found, counters: view.counters()? })
        })
        .await
    }

    /// What a revision did. The caller must be able to read all of it.
    pub async fn released(&self, caller: &Caller, revision: Revision) -> Result<Release, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        self.scan(move |view| {
            let mut events = events_of(view, &permit, |_| Right::Read, revision)?;
            let mut release = Release::of(events.next().ok_or(Missing::Release(revision))??, None);
            for event in events {
                budget::take(cost::ITEM)?;
                release.add(event?, None);
            }
            Ok(release)
        })
        .await
    }
}

/// The right that a change to this config needs. A dry run changes nothing, so either right will do for it.
pub(super) fn right_to_change(permit: &Permit, key: &ConfigKey, dry_run: bool) -> Right {
    if dry_run && !permit.allows(&Need::Config(Right::Write, key)) { Right::Read } else { Right::Write }
}

/// All events of one revision, each of which needs the `right` to its key.
pub(super) fn events_of(
    view: &View,
    permit: &Permit,
    right: impl Fn(&ConfigKey) -> Right,
    revision: Revision,
) -> Result<impl Iterator<Item = Result<Event, ServiceError>>, ServiceError> {
    permit.check(Need::Login)?;
    let last_forgotten = view.last_forgotten()?;
    if (Revision(1)..=last_forgotten).contains(&revision) {
        return Err(Obstacle::ReleaseForgotten { revision, last_forgotten }.into());
    }
    let events = view.events_from(revision);
    let events =
        events.take_while(move |event| !event.as_ref().is_ok_and(|event| event.version.revision != revision));
    Ok(events.map(move |event| {
        let event = event?;
        for edition in event.before.iter().chain(&event.after) {
            permit.check(Need::ConfigById(right(&event.key), &event.key, edition.config.id))?;
        }
        Ok(event)
    }))
}

/// Fails if apply would refuse these now, which spares a dry run a false promise.
pub(super) fn rehearse(view: &View, operations: &[Operation]) -> Result<Running, ServiceError> {
    let mut ledger = Ledger { counters: view.counters()?, ..Ledger::default() };
    view.prepare(&mut ledger, operations, &mut HashSet::new())?;
    budget::take(operations.len() * cost::ITEM)?;
    ledger.check(operations)?;
    let running = operations.iter().flat_map(|Operation { key, .. }| {
        let editions = ledger.configs.get(key).into_iter().flat_map(Editions::iter);
        editions.filter_map(Edition::name).map(|name| (key.clone(), name))
    });
    Ok(running.collect())
}

fn plan(
    view: &View,
    permit: &Permit,
    steps: Vec<Step>,
    dry_run: bool,
) -> Result<Vec<Operation>, ServiceError> {
    permit.check(Need::Login)?;
    if steps.is_empty() {
        return Err(Invalid::Missing { field: "the list of changes" }.into());
    }
    let (mut load, mut named) = (Load::default(), HashSet::new());
    let operations = steps.into_iter().map(|Step { key, condition, draft }| {
        permit.check(Need::Config(right_to_change(permit, &key, dry_run), &key))?;
        load.add_bytes(draft.as_ref().map_or(0, |draft| draft.content.bytes()))?;
        if !named.insert(key.clone()) {
            return Err(Invalid::Repeated.within(key).into());
        }
        let stored = view.config(&key)?;

        let action = match draft {
            Some(draft) => Action::Publish(draft.over(&key, stored.as_ref())),
            None if stored.is_some() || condition != Condition::Always => Action::Remove,
            None => return Err(Missing::Config(key).into()),
        };
        Ok(Operation { key, condition, action })
    });
    let operations = operations.collect::<Result<Vec<_>, ServiceError>>()?;
    let published = operations.iter().filter(|one| one.publication().is_some());
    check_namespaces(view, permit, published.map(|one| one.key.namespace_id()))?;
    Ok(operations)
}

fn record_export(permit: &Permit, holdings: &[Holding]) {
    let read = holdings.iter().filter(|holding| holding.content.is_some()).map(|holding| &holding.key);
    permit.record_export(read.collect_vec().into_iter());
}

fn holding(
    view: &View,
    key: ConfigKey,
    with_content: bool,
    load: &mut Load,
) -> Result<Holding, ServiceError> {
    let editions = view.editions(&key)?;
    let wanted: Option<&Config> = editions.formal().filter(|_| with_content);
    budget::take(editions.iter().map(cost::of_record).sum())?;
    let details = editions.iter().map(|edition| edition.config.details.schema.len() as u64).sum::<u64>();
    load.add_bytes(details + wanted.map_or(0, |config| config.bytes))?;
    Ok(Holding { content: wanted.map(|config| view.content(config)).transpose()?, key, editions })
}
