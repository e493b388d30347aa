//! Applies the leader's conclusions about leases, beats, probes and what is no longer used.

use std::sync::Arc;

use crate::naming::apply::txn::Txn;
use crate::naming::apply::update::end_session;
use crate::naming::client::{Lease, LeaseId};
use crate::naming::command::Observation;
use crate::naming::entry::{Entry, Owner};
use crate::naming::event::Cause;

/// One command ends a lease's sessions until it has removed this many instances, so that it does not hold up the
/// writes that follow it.
const REMOVALS_MAX: usize = 1000;

pub fn apply(txn: &mut Txn, observation: Observation) {
    match observation {
        Observation::LeaseExpired(id) => expire_lease(txn, id),
        Observation::BeatsMissed { service, instance, registered_ms } => {
            txn.edit_entry(&service, &instance, &Cause::NoBeats, |entry| {
                set_health(entry, Owner::Beats, registered_ms, false);
            });
        }
        Observation::BeatsStopped { service, instance, registered_ms } => {
            txn.edit_entry(&service, &instance, &Cause::NoBeats, |entry| {
                entry
                    .registrations
                    .retain(|one| (one.owner, one.registered_ms) != (Owner::Beats, registered_ms));
            });
        }
        Observation::Probed { service, instance, registered_ms, is_healthy } => {
            txn.edit_entry(&service, &instance, &Cause::Probe, |entry| {
                set_health(entry, Owner::Persistent, registered_ms, is_healthy);
            });
        }
        Observation::OverrideExpired { service, instance, left_ms } => {
            txn.edit_entry(&service, &instance, &Cause::Deregistration, |entry| {
                let is_listed = entry.current().is_some();
                entry.overrides.take_if(|overrides| !is_listed && overrides.left_ms == left_ms);
            });
        }
        Observation::ServiceUnused { service, stamp_ms } => {
            if txn.registry.service(&service).is_some_and(|one| one.is_unused() && one.stamp_ms == stamp_ms) {
                txn.registry.remove_service(&service);
            }
        }
    }
}

fn set_health(entry: &mut Entry, owner: Owner, registered_ms: u64, is_healthy: bool) {
    if let Some(registration) = entry.of_mut(owner).filter(|one| one.registered_ms == registered_ms) {
        registration.instance.is_healthy = is_healthy;
    }
}

fn expire_lease(txn: &mut Txn, id: LeaseId) {
    let Some(lease) = txn.registry.leases.remove(&id) else {
        return;
    };
    let (cause, mut removed) = (Cause::LeaseExpired(lease.node.clone()), 0);
    let next = |txn: &Txn| txn.registry.sessions_of(id).next().map(|(id, session)| (id, session.held.len()));
    while let Some((session, held)) = next(txn) {
        if removed >= REMOVALS_MAX {
            txn.registry.leases.insert(id, Lease { is_expired: true, ..Arc::unwrap_or_clone(lease) }.into());
            return;
        }
        end_session(txn, session, &cause);
        removed += held.max(1);
    }
}
