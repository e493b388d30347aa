//! One command's access to the registry. It keeps the stamps, the events and the limits in step with the changes.

use std::collections::BTreeSet;

use crate::naming::command::RegistryLimits;
use crate::naming::entry::Entry;
use crate::naming::error::NamingError;
use crate::naming::event::{Cause, InstanceEvent, Transition};
use crate::naming::key::{InstanceKey, ServiceKey};
use crate::naming::registry::Registry;
use crate::naming::service::Service;

pub struct Txn<'a> {
    pub registry: &'a mut Registry,
    pub time_ms: u64,
    limits: RegistryLimits,
    events: Vec<InstanceEvent>,
    /// A command raises each stamp once, or the stamps of a busy service would run ahead of the clock.
    stamped: BTreeSet<ServiceKey>,
}

impl<'a> Txn<'a> {
    pub fn new(registry: &'a mut Registry, time_ms: u64, limits: RegistryLimits) -> Self {
        Self { registry, time_ms, limits, events: Vec::new(), stamped: BTreeSet::new() }
    }

    pub fn into_events(self) -> Vec<InstanceEvent> {
        self.events
    }

    /// Records that the service's list has changed, and creates the service if need be.
    pub fn stamp(&mut self, service: &ServiceKey) {
        if self.stamped.insert(service.clone()) {
            self.registry
                .raise_stamp(service, self.time_ms.max(self.registry.stamp_ms(service).saturating_add(1)));
        }
    }

    pub fn edit_entry(
        &mut self,
        service: &ServiceKey,
        key: &InstanceKey,
        cause: &Cause,
        edit: impl FnOnce(&mut Entry),
    ) {
        let before = self.registry.entry(service, key).cloned().unwrap_or_default();
        let mut after = before.clone();
        edit(&mut after);
        let (was_listed, listed) = (before.listed(), after.listed());
        if let Some(overrides) = after.overrides.as_mut().filter(|_| was_listed.is_some() || listed.is_some())
        {
            overrides.left_ms = listed.is_none().then_some(self.time_ms);
        }
        if after == before {
            return;
        }
        let transition = Transition::between(was_listed.as_ref(), listed.as_ref());
        if transition.is_some() || self.registry.service(service).is_none() {
            self.stamp(service);
        }
        self.registry.set_entry(service, key, after);
        if let Some(transition) = transition {
            self.registry.counters.last_event += 1;
            self.events.push(InstanceEvent {
                number: self.registry.counters.last_event,
                time_ms: self.time_ms,
                service: service.clone(),
                instance: key.clone(),
                transition,
                cause: cause.clone(),
            });
        }
    }

    /// Undoes `change` if it fails, or if it makes anything grow beyond its limit. It may change only `service`.
    pub fn within_limits(
        &mut self,
        service: &ServiceKey,
        change: impl FnOnce(&mut Self) -> Result<(), NamingError>,
    ) -> Result<(), NamingError> {
        let (before, events, was_stamped) =
            (self.registry.clone(), self.events.len(), self.stamped.contains(service));
        let result = change(self).and_then(|()| self.check_growth(&before, service));
        if result.is_err() {
            *self.registry = before;
            self.events.truncate(events);
            if !was_stamped {
                self.stamped.remove(service);
            }
        }
        result
    }

    /// What is over a limit already may shrink or stay, so that providers can still reconnect and leave.
    fn check_growth(&self, before: &Registry, service: &ServiceKey) -> Result<(), NamingError> {
        let RegistryLimits { services, instances } = self.limits;
        let exceeds = |size: &dyn Fn(&Registry) -> usize, limit: u64| {
            size(self.registry) > size(before) && size(self.registry) as u64 > limit
        };
        if exceeds(&Registry::service_count, services) {
            Err(NamingError::TooManyServices(services))
        } else if exceeds(&Registry::entry_count, instances) {
            Err(NamingError::TooManyInstances(instances))
        } else if exceeds(&Registry::bytes, Registry::BYTES_MAX as u64) {
            Err(NamingError::RegistryTooLarge(mebibytes(Registry::BYTES_MAX)))
        } else {
            self.check_service_growth(service, before.service(service).map_or(0, |one| one.bytes()))
        }
    }

    pub fn check_service_growth(&self, service: &ServiceKey, bytes_before: usize) -> Result<(), NamingError> {
        match self
            .registry
            .service(service)
            .is_some_and(|one| one.bytes() > bytes_before.max(Service::BYTES_MAX))
        {
            true => Err(NamingError::ServiceTooLarge(service.clone(), mebibytes(Service::BYTES_MAX))),
            false => Ok(()),
        }
    }
}

fn mebibytes(bytes: usize) -> u64 {
    bytes as u64 >> 20
}
