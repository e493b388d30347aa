//! All services, sessions and leases.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::config::key::Key;
use crate::config::search::KeyPattern;
use crate::difference::{Difference, differences};
use crate::naming::client::{ClientInfo, Lease, LeaseId, Session, SessionId};
use crate::naming::entry::Entry;
use crate::naming::key::{InstanceKey, ServiceKey};
use crate::naming::service::Service;
use crate::naming::settings::Settings;

/// A clone takes constant time, and shares all that neither copy has changed. So readers never hold up apply, and
/// finding what has changed between two copies takes time in proportion to the change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Registry {
    services: OrdMap<ServiceKey, Arc<Service>>,
    sessions: OrdMap<SessionId, Session>,
    pub leases: OrdMap<LeaseId, Arc<Lease>>,
    pub counters: RegistryCounters,
    entries: usize,
    instances: usize,
    bytes: usize,
    key_set: KeySetVersion,
}

/// It is replaced whenever a service comes or goes. It is no part of the state, so all versions compare as equal.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeySetVersion(Arc<()>);

impl KeySetVersion {
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryCounters {
    pub last_event: u64,
    /// The stamp of any service that does not exist. None that is created later has a lower one.
    pub absent_stamp_ms: u64,
    /// The lowest stamp of any service, since a restore may have changed them all.
    pub restored_stamp_ms: u64,
}

impl Registry {
    pub const BYTES_MAX: usize = 2 << 30;

    pub fn service(&self, key: &ServiceKey) -> Option<&Arc<Service>> {
        self.services.get(key)
    }

    pub fn entry(&self, service: &ServiceKey, key: &InstanceKey) -> Option<&Entry> {
        self.service(service)?.entry(key)
    }

    pub fn stamp_ms(&self, key: &ServiceKey) -> u64 {
        self.service(key).map_or(self.counters.absent_stamp_ms, |service| service.stamp_ms)
    }

    /// Returns the services that match, in the order of their keys.
    pub fn services<'a>(
        &'a self,
        pattern: &'a KeyPattern,
    ) -> impl Iterator<Item = (&'a ServiceKey, &'a Arc<Service>)> {
        let prefix = pattern.joined_prefix();
        // The prefix of a pattern that names one key ends in a separator, which the key lacks.
        let prefix = prefix.trim_end_matches('\0').to_owned();
        let onward = self.services.range(ServiceKey::lower_bound(&prefix)..);
        onward
            .take_while(move |(key, _)| key.joined().starts_with(&prefix))
            .filter(|(key, _)| pattern.matches(*key))
    }

    pub fn session(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(&id)
    }

    pub fn sessions(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions.iter().map(|(id, session)| (*id, session))
    }

    pub fn sessions_of(&self, lease: LeaseId) -> impl Iterator<Item = (SessionId, &Session)> {
        let all = SessionId { lease, number: 0 }..=SessionId { lease, number: u64::MAX };
        self.sessions.range(all).map(|(id, session)| (*id, session))
    }

    pub fn service_count(&self) -> usize {
        self.services.len()
    }

    pub fn key_set(&self) -> KeySetVersion {
        self.key_set.clone()
    }

    /// Counts the instances that are listed.
    pub fn instance_count(&self) -> usize {
        self.instances
    }

    /// Counts the instances that have a registration or an override, whether they are listed or not.
    pub fn entry_count(&self) -> usize {
        self.entries
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn changed_services<'a>(
        &'a self,
        after: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, ServiceKey, Arc<Service>>> {
        differences(&self.services, &after.services)
    }

    pub fn changed_sessions<'a>(
        &'a self,
        after: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, SessionId, Session>> {
        differences(&self.sessions, &after.sessions)
    }

    pub fn changed_leases<'a>(
        &'a self,
        after: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, LeaseId, Arc<Lease>>> {
        differences(&self.leases, &after.leases)
    }

    /// A session must be opened before it holds an instance, and it ends with its last.
    pub fn open_session(&mut self, id: SessionId, client: Arc<ClientInfo>) {
        self.sessions.entry(id).or_insert_with(|| Session { client, held: OrdSet::new() });
    }

    /// Creates the service if need be, as do the other setters.
    pub fn raise_stamp(&mut self, key: &ServiceKey, stamp_ms: u64) {
        self.edit_service(key, |service| service.stamp_ms = service.stamp_ms.max(stamp_ms));
    }

    pub fn set_settings(&mut self, key: &ServiceKey, settings: Option<Settings>) {
        self.edit_service(key, |service| service.settings = settings.map(Arc::new));
    }

    pub fn set_entry(&mut self, service: &ServiceKey, key: &InstanceKey, entry: Entry) {
        // Holding the registry's own copy of the service's key saves one for each instance.
        let service = self.services.get_key_value(service).map_or(service, |(own, _)| own).clone();
        let (held, before) =
            ((service.clone(), key.clone()), self.entry(&service, key).cloned().unwrap_or_default());
        let (left, joined) = (sessions_only_in(&before, &entry), sessions_only_in(&entry, &before));
        for id in joined {
            self.sessions.get_mut(&id).map(|session| session.held.insert(held.clone()));
        }
        for id in left {
            self.sessions.get_mut(&id).map(|session| session.held.remove(&held));
            if self.session(id).is_some_and(|session| session.held.is_empty()) {
                self.sessions.remove(&id);
            }
        }
        self.edit_service(&service, |one| one.set_entry(&service, key, entry));
    }

    /// No session may hold an instance of the service.
    pub(crate) fn remove_service(&mut self, key: &ServiceKey) {
        if let Some(service) = self.services.remove(key) {
            self.counters.absent_stamp_ms = self.counters.absent_stamp_ms.max(service.stamp_ms);
            self.tally(&service, |total, part| *total -= part);
            self.key_set = KeySetVersion::default();
        }
    }

    fn edit_service(&mut self, key: &ServiceKey, edit: impl FnOnce(&mut Service)) {
        let new = || Service::new(self.counters.restored_stamp_ms);
        let mut service = self.service(key).map_or_else(new, |service| Service::clone(service));
        self.tally(&service, |total, part| *total -= part);
        edit(&mut service);
        self.tally(&service, |total, part| *total += part);
        if self.services.insert(key.clone(), service.into()).is_none() {
            self.key_set = KeySetVersion::default();
        }
    }

    fn tally(&mut self, service: &Service, count: fn(&mut usize, usize)) {
        count(&mut self.entries, service.entries.len());
        count(&mut self.instances, service.counts().all);
        count(&mut self.bytes, service.memory());
    }
}

impl<'a> Difference<'a, ServiceKey, Arc<Service>> {
    /// Whether consumers must be given a new list.
    pub fn changes_list(&self) -> bool {
        self.before.map(|service| service.stamp_ms) != self.after.map(|service| service.stamp_ms)
    }

    /// Calls `visit` for each of the service's entries that differs.
    pub fn for_each_entry(&self, mut visit: impl FnMut(&InstanceKey, Option<&Entry>, Option<&Entry>)) {
        let none = OrdMap::new();
        let [before, after] =
            [self.before, self.after].map(|service| service.map_or(&none, |one| &one.entries));
        for Difference { key, before, after } in differences(before, after) {
            visit(key, before.map(Arc::as_ref), after.map(Arc::as_ref));
        }
    }
}

fn sessions_only_in(entry: &Entry, other: &Entry) -> Vec<SessionId> {
    entry.sessions().filter(|(_, one)| other.of(one.owner).is_none()).map(|(id, _)| id).collect()
}
