//! A broker's registration, and the steps that bring the routes in line with it.
//!
//! A broker registers all its topics in every period, or only those that have changed, and nothing tells the two
//! apart. So a registration only adds, and it is judged by its content and not by its version.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::routes::broker::{Broker, BrokerInfo, DataVersion, Name};
use crate::routes::command::{RegistrationStep, TopicChange};
use crate::routes::error::RouteError;
use crate::routes::group::Group;
use crate::routes::state::Routes;
use crate::routes::topic::{Mapping, Queues, Topic};
use crate::validation::ValidationError;

/// A step of this size is applied within a few milliseconds.
const CHANGES_PER_STEP_MAX: usize = 2000;
/// A slow node's copy of a registration is recognised for this long. It cannot be for ever, as a broker whose store
/// was emptied counts its versions from 0 again.
const LATE_COPY_MS_MAX: u64 = 60_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registration {
    pub info: BrokerInfo,
    pub version: DataVersion,
    pub topics: BTreeMap<Name, Queues>,
    pub mappings: BTreeMap<Name, Arc<Mapping>>,
}

#[derive(Debug, Clone, Copy)]
pub struct PlanSettings {
    pub time_ms: u64,
    pub topics_max: u64,
    /// Whether a registration of several topics is taken to list all of them.
    pub deletes_unlisted: bool,
    pub must_log: bool,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<RegistrationStep>,
    /// Why the steps do not store all of the registration.
    pub refusal: Option<RouteError>,
}

/// How a registration compares with what the routes have. Planning and apply both use it, so they agree.
pub(crate) struct Comparison {
    /// The broker as it is stored, under any id.
    pub stored: Option<Broker>,
    pub gives_topics: bool,
    pub is_newer: bool,
    is_single: bool,
    time_ms: u64,
}

impl Registration {
    pub fn check(&self) -> Result<(), ValidationError> {
        self.info.check()?;
        let (count, limit) = (self.size(), Group::TOPICS_MAX);
        if count > limit {
            return Err(ValidationError::TooMany { what: "topics", count, limit });
        }
        self.mappings.values().try_for_each(|mapping| mapping.check())?;
        self.topics.keys().chain(self.mappings.keys()).try_for_each(|name| Topic::check_name(name))
    }

    pub fn size(&self) -> usize {
        self.topics.len() + self.mappings.values().map(|mapping| mapping.weight()).sum::<usize>()
    }

    /// Whether it takes the id of another broker without a higher epoch, so that only their order decides between
    /// the two. Brokers that DLedger elects have no epoch.
    pub fn is_disputed(&self, routes: &Routes) -> bool {
        let epoch = |rival: &Broker| rival.version.unwrap_or_default().state_version;
        rival(routes, &self.info).is_some_and(|rival| epoch(rival) >= self.version.state_version)
    }

    /// It has no step if the registration changes nothing but the version, unless it `must_log`. A broker that
    /// registers in parts gives each part a new version, in every period.
    pub fn plan(&self, routes: &Routes, settings: PlanSettings) -> Plan {
        let PlanSettings { time_ms, topics_max, deletes_unlisted, must_log } = settings;
        let is_single = self.topics.len() == 1;
        let Some(comparison) = Comparison::of(routes, &self.info, self.version, is_single, time_ms) else {
            return Plan::default();
        };
        if comparison.stored.is_none() && is_single {
            return Plan {
                steps: Vec::new(),
                refusal: Some(RouteError::NotRegistered(self.info.key.clone())),
            };
        }
        let mut changes = self.changes(routes, &comparison, deletes_unlisted);
        let refusal = self.drop_excess(&mut changes, routes, topics_max);
        let is_stored = comparison.stored.as_ref().is_some_and(|stored| {
            let is_in_epoch = |version: DataVersion| version.state_version == self.version.state_version;
            stored.info == self.info && (refusal.is_some() || stored.version.is_some_and(is_in_epoch))
        });
        if is_stored && changes.is_empty() && !must_log {
            return Plan { steps: Vec::new(), refusal };
        }
        let parts: Vec<_> = changes.chunks(CHANGES_PER_STEP_MAX).collect();
        let count = parts.len().max(1);
        let step = |number: usize| RegistrationStep {
            info: self.info.clone(),
            version: self.version,
            needs_broker: comparison.stored.is_some() || number > 0,
            is_last: number + 1 == count && refusal.is_none(),
            is_single,
            changes: parts.get(number).copied().unwrap_or_default().into(),
        };
        Plan { steps: (0..count).map(step).collect(), refusal }
    }

    /// Leaves out the additions that pass a limit, so that the broker can still join and change its other topics.
    fn drop_excess(
        &self,
        changes: &mut Vec<(Name, TopicChange)>,
        routes: &Routes,
        topics_max: u64,
    ) -> Option<RouteError> {
        let (name, empty) = (&self.info.key.group, Group::default());
        let group = routes.group(name).unwrap_or(&empty);
        let (size, total, mut added, mut refusal) = (group.size(), routes.size(), 0, None);
        changes.retain(|(topic, change)| {
            let growth = match change {
                TopicChange::Set(_) => usize::from(!group.topics.contains_key(topic)),
                TopicChange::Map(mapping) => {
                    mapping.weight().saturating_sub(group.mappings.get(topic).map_or(0, |held| held.weight()))
                }
                TopicChange::Remove => 0,
            };
            match check_sizes(name, size + added + growth, total + added + growth, topics_max) {
                Err(excess) if growth > 0 => {
                    refusal = Some(excess);
                    false
                }
                _ => {
                    added += growth;
                    true
                }
            }
        });
        refusal
    }

    fn changes(
        &self,
        routes: &Routes,
        comparison: &Comparison,
        deletes_unlisted: bool,
    ) -> Vec<(Name, TopicChange)> {
        let group = routes.group(&self.info.key.group);
        let listed = self.topics.iter().map(|(name, queues)| (name, TopicChange::Set(*queues)));
        let mapped = self.mappings.iter().map(|(name, mapping)| (name, TopicChange::Map(mapping.clone())));
        // A broker with static topics registers some of them when their mappings change.
        let is_whole = deletes_unlisted && !comparison.is_single && self.mappings.is_empty();
        let held = group.filter(|_| is_whole).into_iter().flat_map(|group| group.topics.keys());
        let unlisted =
            held.filter(|name| !self.topics.contains_key(*name)).map(|name| (name, TopicChange::Remove));
        // A broker that joins brings everything, as the group may be gone by the time that its step is applied.
        let known = group.filter(|_| comparison.stored.is_some());
        let all = unlisted.chain(listed).chain(mapped).filter(|_| comparison.gives_topics);
        let changed = all.filter(|(name, change)| comparison.takes(routes, known, name, change));
        changed.map(|(name, change)| (name.clone(), change)).collect()
    }
}

impl Comparison {
    /// Returns `None` if the registration is to be answered with success and ignored.
    pub fn of(
        routes: &Routes,
        info: &BrokerInfo,
        version: DataVersion,
        is_single: bool,
        time_ms: u64,
    ) -> Option<Self> {
        let (group, stored) = (routes.group(&info.key.group), routes.broker(&info.key));
        // A slave takes its master's version, which may be lower, and has it still when it is elected.
        let is_older = |stored: &Broker| match stored.version {
            Some(known) if stored.info.id != info.id => version.state_version < known.state_version,
            known => Some(version) < known,
        };
        let is_late_copy =
            stored.is_some_and(|stored| is_older(stored) && is_recent(stored.version_ms, time_ms));
        let is_deposed = rival(routes, info)
            .and_then(|one| one.version)
            .is_some_and(|one| one.state_version > version.state_version);
        (!is_late_copy && !is_deposed).then(|| Self {
            stored: stored.cloned(),
            gives_topics: group.unwrap_or(&Group::default()).follows(info),
            is_newer: stored.is_none_or(|stored| stored.version != Some(version)),
            is_single,
            time_ms,
        })
    }

    /// Whether the change has an effect on this group.
    pub fn takes(&self, routes: &Routes, group: Option<&Group>, topic: &Name, change: &TopicChange) -> bool {
        let is_just_deleted = || routes.deletions.get(topic).is_some_and(|at| is_recent(*at, self.time_ms));
        match (change, group.and_then(|group| group.topics.get(topic))) {
            (TopicChange::Remove, _) => true,
            // A broker gets a new version when it deletes a topic, so this is a copy from before that.
            (_, None) if !self.is_newer && is_just_deleted() => false,
            (TopicChange::Map(mapping), _) => {
                group.and_then(|group| group.mappings.get(topic)) != Some(mapping)
            }
            (TopicChange::Set(queues), Some(held)) if self.is_single && self.is_newer => {
                *held != Topic::new(*queues)
            }
            // `addWritePerm` opens read-only topics too, and as in RocketMQ the next version closes them again.
            (TopicChange::Set(queues), Some(held))
                if held.perm.is_writable() && !queues.perm.is_writable() =>
            {
                self.is_newer || held.registered != *queues
            }
            // A wiped permission outlasts registrations that leave the topic as it is.
            (TopicChange::Set(queues), held) => held.is_none_or(|held| held.registered != *queues),
        }
    }
}

/// Checks the size that a group would have, and that of all groups together.
pub(crate) fn check_sizes(
    group: &Name,
    size: usize,
    total: usize,
    topics_max: u64,
) -> Result<(), RouteError> {
    if size > Group::TOPICS_MAX {
        Err(RouteError::GroupTooLarge(group.clone(), Group::TOPICS_MAX as u64))
    } else if total as u64 > topics_max {
        Err(RouteError::TooManyTopics(topics_max))
    } else {
        Ok(())
    }
}

/// Returns the other broker that has this one's id.
fn rival<'a>(routes: &'a Routes, info: &BrokerInfo) -> Option<&'a Broker> {
    routes.group(&info.key.group)?.brokers.get(&info.id).filter(|one| one.info.key != info.key)
}

fn is_recent(then_ms: u64, now_ms: u64) -> bool {
    then_ms.abs_diff(now_ms) < LATE_COPY_MS_MAX
}
