//! How the registry is stored and read.

use std::io;

use base::codec;
use base::engine::Order;
use model::Difference;
use model::naming::{Entry, InstanceEvent, InstanceKey, Owner, Registration, Registry, ServiceKey};
use serde::de::DeserializeOwned;

use crate::batch::StateBatch;
use crate::keys;
use crate::mirrored::{for_each, store};
use crate::view::StateView;

pub fn read_registry(view: &StateView) -> io::Result<Registry> {
    let mut registry = Registry::default();
    registry.counters = view.record(keys::REGISTRY_COUNTERS)?.unwrap_or_default();
    for_each(view, keys::LEASES, |id, lease| _ = registry.leases.insert(id, lease))?;
    for_each(view, keys::SESSIONS, |id, client| registry.open_session(id, client))?;
    for_each(view, keys::STAMPS, |service, stamp_ms| registry.raise_stamp(&service, stamp_ms))?;
    for_each(view, keys::SERVICE_SETTINGS, |service, settings| {
        registry.set_settings(&service, Some(settings))
    })?;
    read_into_entries(view, keys::EPHEMERAL_INSTANCES, &mut registry, |entry, all| {
        entry.registrations = all
    })?;
    read_into_entries(view, keys::PERSISTENT_INSTANCES, &mut registry, |entry, one| {
        entry.registrations.reserve_exact(1);
        entry.registrations.push(one);
    })?;
    read_into_entries(view, keys::OVERRIDES, &mut registry, |entry, all| entry.overrides = Some(all))?;
    Ok(registry)
}

/// Returns all events that are kept, in no useful order.
pub fn instance_events(view: &StateView) -> impl Iterator<Item = io::Result<InstanceEvent>> {
    view.records_under(keys::INSTANCE_EVENTS, Order::Ascending).map(|record| codec::decode(&record?.value))
}

pub(crate) fn store_difference(batch: &mut StateBatch, before: &Registry, after: &Registry) {
    if before.counters != after.counters {
        batch.put(keys::REGISTRY_COUNTERS, &after.counters);
    }
    for Difference { key, before, after } in before.changed_leases(after) {
        store(batch, keys::LEASES, key, [before, after]);
    }
    for Difference { key, before, after } in before.changed_sessions(after) {
        store(batch, keys::SESSIONS, key, [before, after].map(|session| Some(&session?.client)));
    }
    for difference in before.changed_services(after) {
        let (service, both) = (difference.key, [difference.before, difference.after]);
        store(batch, keys::STAMPS, service, both.map(|one| Some(one?.stamp_ms)));
        store(batch, keys::SERVICE_SETTINGS, service, both.map(|one| one?.settings.as_ref()));
        difference.for_each_entry(|instance, before, after| {
            let (key, both) = (&(service, instance), [before, after]);
            store(batch, keys::EPHEMERAL_INSTANCES, key, both.map(|entry| ephemeral(entry?)));
            store(batch, keys::PERSISTENT_INSTANCES, key, both.map(|entry| entry?.of(Owner::Persistent)));
            store(batch, keys::OVERRIDES, key, both.map(|entry| entry?.overrides.as_ref()));
        });
    }
}

fn ephemeral(entry: &Entry) -> Option<&[Registration]> {
    let count = entry.registrations.partition_point(|registration| registration.owner != Owner::Persistent);
    (count > 0).then(|| &entry.registrations[..count])
}

fn read_into_entries<T: DeserializeOwned>(
    view: &StateView,
    kind: &[u8],
    registry: &mut Registry,
    add: impl Fn(&mut Entry, T),
) -> io::Result<()> {
    for_each(view, kind, |(service, key): (ServiceKey, InstanceKey), record| {
        let mut entry = registry.entry(&service, &key).cloned().unwrap_or_default();
        add(&mut entry, record);
        // A registration has its own copy of the key, and one copy is enough.
        let key = entry.registrations.first().map_or(key, |first| first.instance.key.clone());
        registry.set_entry(&service, &key, entry);
    })
}
