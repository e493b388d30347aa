//! The leader's timeouts: of leases, of instances that beat, and of overrides and services that are left over.
//!
//! They are only in the leader's memory, so each begins afresh with a new leader.

use std::collections::BTreeMap;
use std::time::Duration;

use base::planted::Bug;
use model::naming::{BeatTiming, Entry, InstanceKey, LeaseId, Observation, Owner, Registry, ServiceKey};
use tokio::time::Instant;

use crate::naming::liveness::{BeatId, LivenessReport};

/// How long an unused service stays, and an override after its instance has left. Both are as in Nacos.
const LEFTOVER_TTL: Duration = Duration::from_secs(60);
/// How long an override waits for an instance that has not come yet, as after a restore or a migration.
const AWAITING_TTL: Duration = Duration::from_hours(24);

type EntryKey = (ServiceKey, InstanceKey);

pub struct Timers {
    grace: Duration,
    /// The registry that the timers are in step with.
    seen: Registry,
    /// When each lease was last renewed.
    leases: BTreeMap<LeaseId, Instant>,
    beats: BTreeMap<EntryKey, BeatTimer>,
    overrides: BTreeMap<EntryKey, (Observation, Instant)>,
    services: BTreeMap<ServiceKey, (Observation, Instant)>,
}

struct BeatTimer {
    id: BeatId,
    registered_ms: u64,
    /// The latest beat that is known, or else when this timer began.
    heard: Instant,
    /// When to ask the members about this instance.
    due: Instant,
}

/// An instance that the members are asked about.
pub struct Suspect {
    key: EntryKey,
    pub id: BeatId,
}

impl Timers {
    pub fn new(grace: Duration) -> Self {
        Self {
            grace,
            seen: Registry::default(),
            leases: BTreeMap::new(),
            beats: BTreeMap::new(),
            overrides: BTreeMap::new(),
            services: BTreeMap::new(),
        }
    }

    pub fn has_leases(&self) -> bool {
        !self.leases.is_empty()
    }

    /// Starts and stops timers for what has changed. An update in the log renews its lease.
    pub fn follow(&mut self, registry: Registry, now: Instant) {
        let before = std::mem::replace(&mut self.seen, registry.clone());
        for lease in before.changed_leases(&registry) {
            set(&mut self.leases, *lease.key, lease.after.map(|_| now));
        }
        for difference in before.changed_services(&registry) {
            let service = difference.key;
            let unused = difference.after.filter(|after| after.is_unused()).map(|after| {
                (
                    Observation::ServiceUnused { service: service.clone(), stamp_ms: after.stamp_ms },
                    now + LEFTOVER_TTL,
                )
            });
            set(&mut self.services, service.clone(), unused);
            difference.for_each_entry(|instance, _, after| {
                let key = (service.clone(), instance.clone());
                set(&mut self.overrides, key.clone(), after.and_then(|entry| leftover(&key, entry, now)));
                self.follow_beats(key, after, now);
            });
        }
    }

    pub fn suspects(&self, now: Instant) -> Vec<Suspect> {
        let due = self.beats.iter().filter(|(_, timer)| timer.due <= now);
        due.map(|(key, timer)| Suspect { key: key.clone(), id: timer.id }).collect()
    }

    /// Takes in what the members have reported when they were asked at `asked`, and returns what follows for the
    /// suspects. `has_all` says whether every member has answered.
    pub fn judge(
        &mut self,
        suspects: &[Suspect],
        reports: &[LivenessReport],
        has_all: bool,
        asked: Instant,
    ) -> Vec<Observation> {
        for lease in reports.iter().filter_map(|report| report.lease) {
            self.leases.entry(lease).and_modify(|renewed| *renewed = asked);
        }
        // A beat may go to any member, so silence is proved only for the time in which all have listened.
        let listened =
            reports.iter().map(|report| report.uptime).min().filter(|_| has_all).unwrap_or_default();
        let reports =
            if Bug::BeatsOnOneMember.is_planted() { &reports[..reports.len().min(1)] } else { reports };
        let judged = suspects.iter().enumerate().filter_map(|(position, Suspect { key, .. })| {
            let silence = reports.iter().filter_map(|report| *report.silences.get(position)?).min();
            self.judge_beats(key, silence, listened, asked)
        });
        judged.collect()
    }

    /// Returns the leases that had not been renewed for the grace period at `asked`.
    pub fn expired_leases(&self, asked: Instant) -> Vec<LeaseId> {
        let has_expired = |id: &LeaseId, renewed: Instant| {
            asked - renewed >= self.grace || self.seen.leases.get(id).is_some_and(|lease| lease.is_expired)
        };
        self.leases.iter().filter(|(id, renewed)| has_expired(id, **renewed)).map(|(id, _)| *id).collect()
    }

    pub fn leftovers(&self, now: Instant) -> impl Iterator<Item = Observation> {
        let all = self.overrides.values().chain(self.services.values());
        all.filter(move |(_, due)| *due <= now).map(|(observation, _)| observation.clone())
    }

    fn follow_beats(&mut self, key: EntryKey, entry: Option<&Entry>, now: Instant) {
        let Some(registration) = entry.and_then(|entry| entry.of(Owner::Beats)) else {
            self.beats.remove(&key);
            return;
        };
        let (registered_ms, timing) = (registration.registered_ms, registration.instance.beat_timing());
        if self.beats.get(&key).is_none_or(|timer| timer.registered_ms != registered_ms) {
            let due = now + timing.unhealthy_after.min(timing.removed_after);
            self.beats.insert(
                key.clone(),
                BeatTimer { id: BeatId::of(&key.0, &key.1), registered_ms, heard: now, due },
            );
        }
    }

    /// While a member is away, each timeout is at least the grace period. A client may be waiting on that member.
    fn judge_beats(
        &mut self,
        key: &EntryKey,
        silence: Option<Duration>,
        listened: Duration,
        asked: Instant,
    ) -> Option<Observation> {
        let (timer, (service, instance)) = (self.beats.get_mut(key)?, key.clone());
        let registered = &self.seen.entry(&service, &instance)?.of(Owner::Beats)?.instance;
        timer.heard =
            timer.heard.max(silence.and_then(|span| asked.checked_sub(span)).unwrap_or(timer.heard));
        let (silent, registered_ms) = (asked - timer.heard, timer.registered_ms);
        let left = |timeout: Duration| {
            timeout.saturating_sub(silent.min(listened)).min(timeout.max(self.grace).saturating_sub(silent))
        };
        let BeatTiming { unhealthy_after, removed_after, .. } = registered.beat_timing();
        if left(removed_after).is_zero() {
            return Some(Observation::BeatsStopped { service, instance, registered_ms });
        } else if registered.is_healthy && left(unhealthy_after).is_zero() {
            return Some(Observation::BeatsMissed { service, instance, registered_ms });
        }
        timer.due = asked
            + left(if registered.is_healthy { unhealthy_after.min(removed_after) } else { removed_after });
        None
    }
}

fn leftover((service, instance): &EntryKey, entry: &Entry, now: Instant) -> Option<(Observation, Instant)> {
    let left_ms = entry.overrides.as_ref().filter(|_| entry.current().is_none())?.left_ms;
    let observation =
        Observation::OverrideExpired { service: service.clone(), instance: instance.clone(), left_ms };
    Some((observation, now + if left_ms.is_some() { LEFTOVER_TTL } else { AWAITING_TTL }))
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

#[cfg(test)]
mod tests;
