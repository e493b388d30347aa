//! Applies the changes that providers make.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use itertools::Itertools;

use crate::naming::apply::txn::Txn;
use crate::naming::client::{ClientInfo, Lease, LeaseId, Session, SessionId};
use crate::naming::command::Change;
use crate::naming::entry::{Entry, Owner};
use crate::naming::error::NamingError;
use crate::naming::event::Cause;
use crate::naming::instance::Instance;
use crate::naming::key::{InstanceKey, ServiceKey};

/// A repeat of the last update gets that update's result. An earlier one is a late copy, and nobody waits for it.
pub fn apply_once(txn: &mut Txn, id: LeaseId, sequence: u64, changes: &[Change]) -> Result<(), NamingError> {
    let lease = txn.registry.leases.get(&id).filter(|lease| !lease.is_expired);
    let mut lease = Lease::clone(lease.ok_or(NamingError::LeaseExpired)?);
    if sequence > lease.sequence {
        let refusals =
            (0..).zip(changes).filter_map(|(position, one)| Some((position, apply(txn, id, one).err()?)));
        (lease.sequence, lease.refusals) = (sequence, refusals.collect());
        txn.registry.leases.insert(id, lease.clone().into());
    }
    if lease.refusals.is_empty() { Ok(()) } else { Err(NamingError::Changes(lease.refusals)) }
}

pub fn apply(txn: &mut Txn, lease: LeaseId, change: &Change) -> Result<(), NamingError> {
    let id = |number: &u64| SessionId { lease, number: *number };
    match change {
        Change::Hold { session, client, service, instances } => {
            txn.within_limits(service, |txn| hold(txn, id(session), client, service, instances))?;
        }
        Change::Release { session, source, service, named } => {
            release(txn, id(session), *source, service, named.as_ref());
        }
        Change::Confirm { session, service } => confirm(txn, id(session), service),
        Change::End { session, cause } => end_session(txn, id(session), cause),
        Change::Register { service, instance } => {
            txn.within_limits(service, |txn| register(txn, service, instance))?
        }
        Change::Deregister { service, instance, is_ephemeral } => {
            let owner = Owner::without_session(*is_ephemeral);
            if let Some(key) = key_at(txn, service, instance, owner) {
                txn.edit_entry(service, &key, &Cause::Deregistration, |entry| entry.remove(owner));
            }
        }
        Change::Revive { service, instance } => revive(txn, service, instance),
        Change::Restamp { service, above_ms } if txn.registry.service(service).is_some() => {
            txn.registry.raise_stamp(service, above_ms.saturating_add(1));
        }
        Change::Restamp { above_ms, .. } => {
            let absent = &mut txn.registry.counters.absent_stamp_ms;
            *absent = above_ms.saturating_add(1).max(*absent);
        }
        Change::Abandoned => {}
    }
    Ok(())
}

pub fn end_session(txn: &mut Txn, id: SessionId, cause: &Cause) {
    let held = txn.registry.session(id).map(|session| session.held.clone()).unwrap_or_default();
    for (service, key) in &held {
        txn.edit_entry(service, key, cause, |entry| entry.remove(Owner::Session(id)));
    }
}

fn hold(
    txn: &mut Txn,
    id: SessionId,
    client: &Arc<ClientInfo>,
    service: &ServiceKey,
    instances: &[Instance],
) -> Result<(), NamingError> {
    let kept: BTreeSet<_> = instances.iter().map(|instance| &instance.key).collect();
    for key in held_in(txn, id, service).iter().filter(|key| !kept.contains(key)) {
        txn.edit_entry(service, key, &Cause::Deregistration, |entry| entry.remove(Owner::Session(id)));
    }
    for instance in instances {
        let held = txn.registry.entry(service, &instance.key).and_then(|entry| entry.of(Owner::Session(id)));
        // A batch repeats all that has not changed.
        if held.is_none_or(|held| held.is_displaced || held.instance != *instance) {
            txn.registry.open_session(id, client.clone());
            add(txn, service, Owner::Session(id), instance)?;
        }
    }
    match txn.registry.session(id).is_some_and(|session| session.held.len() > Session::HELD_MAX) {
        true => Err(NamingError::TooManyOnConnection(Session::HELD_MAX as u64)),
        false => Ok(()),
    }
}

/// A provider may deregister just after it has reconnected, before its SDK has registered again. Its old session
/// would then keep the instance listed for the whole grace period, so that session's registration is displaced.
fn release(txn: &mut Txn, id: SessionId, source: IpAddr, service: &ServiceKey, named: Option<&InstanceKey>) {
    let held = held_in(txn, id, service);
    for key in &held {
        txn.edit_entry(service, key, &Cause::Deregistration, |entry| entry.remove(Owner::Session(id)));
    }
    let Some((named, found)) = named.zip(txn.registry.service(service).cloned()).filter(|_| held.is_empty())
    else {
        return;
    };
    for (key, entry) in found.entries_at(named) {
        let is_of_source =
            |id| txn.registry.session(id).is_some_and(|session| session.client.source == source);
        let earlier =
            entry.sessions().filter(|(id, _)| is_of_source(*id)).map(|(_, one)| one.owner).collect_vec();
        txn.edit_entry(service, key, &Cause::Deregistration, |entry| {
            entry.displace(|owner| earlier.contains(&owner))
        });
    }
}

fn confirm(txn: &mut Txn, id: SessionId, service: &ServiceKey) {
    for key in held_in(txn, id, service) {
        txn.edit_entry(service, &key, &Cause::Confirmation, |entry| {
            if let Some(registration) = entry.of_mut(Owner::Session(id)) {
                registration.is_displaced = false;
            }
        });
    }
}

fn register(txn: &mut Txn, service: &ServiceKey, instance: &Instance) -> Result<(), NamingError> {
    let owner = Owner::without_session(instance.is_ephemeral);
    if let Some(in_other_cluster) =
        key_at(txn, service, &instance.key, owner).filter(|key| *key != instance.key)
    {
        txn.edit_entry(service, &in_other_cluster, &Cause::Registration, |entry| entry.remove(owner));
    }
    add(txn, service, owner, instance)
}

fn revive(txn: &mut Txn, service: &ServiceKey, key: &InstanceKey) {
    let time_ms = txn.time_ms;
    txn.edit_entry(service, key, &Cause::Beat, |entry| {
        if let Some(registration) = entry.of(Owner::Beats) {
            entry.register(
                Owner::Beats,
                Instance { is_healthy: true, ..registration.instance.clone() },
                time_ms,
            );
        }
    });
}

fn add(txn: &mut Txn, service: &ServiceKey, owner: Owner, instance: &Instance) -> Result<(), NamingError> {
    let (key, time_ms) = (&instance.key, txn.time_ms);
    let counts = txn.registry.service(service).map(|found| found.counts()).unwrap_or_default();
    // A restore can leave a service with both kinds, and then each kind may stay.
    if instance.is_ephemeral && counts.all > 0 && counts.persistent == counts.all {
        return Err(NamingError::ServiceIsPersistent(service.clone()));
    } else if !instance.is_ephemeral && counts.all > 0 && counts.persistent == 0 {
        return Err(NamingError::ServiceIsEphemeral(service.clone()));
    } else if txn.registry.entry(service, key).is_some_and(|entry| !entry.has_room_for(owner)) {
        return Err(NamingError::TooManyOwners(service.clone(), key.clone(), Entry::OWNERS_MAX as u64));
    }
    txn.edit_entry(service, key, &Cause::Registration, |entry| {
        entry.register(owner, instance.clone(), time_ms)
    });
    Ok(())
}

fn held_in(txn: &Txn, id: SessionId, service: &ServiceKey) -> Vec<InstanceKey> {
    txn.registry.session(id).into_iter().flat_map(|session| session.held_in(service)).cloned().collect()
}

/// Returns the key under which `owner` has registered the address of `named`, in whatever cluster.
fn key_at(txn: &Txn, service: &ServiceKey, named: &InstanceKey, owner: Owner) -> Option<InstanceKey> {
    Some(txn.registry.service(service)?.registration_at(named, owner)?.instance.key.clone())
}
