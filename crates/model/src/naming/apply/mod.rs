//! Carries out commands on the registry.

mod edit;
mod observe;
#[cfg(test)]
mod tests;
mod txn;
mod update;

use std::sync::Arc;

use crate::naming::apply::txn::Txn;
use crate::naming::client::{Lease, LeaseId};
use crate::naming::command::{Action, Change, NamingCommand, RegistryLimits};
use crate::naming::error::NamingError;
use crate::naming::event::InstanceEvent;
use crate::naming::registry::Registry;

/// Returns the command's result, and what it has done to instances.
pub fn apply(
    registry: &mut Registry,
    command: NamingCommand,
) -> (Result<(), NamingError>, Vec<InstanceEvent>) {
    let mut txn = Txn::new(registry, command.time_ms, command.limits);
    let result = match command.action {
        Action::Grant { lease, node } => {
            let granted = || Arc::new(Lease { node, sequence: 0, refusals: Vec::new(), is_expired: false });
            txn.registry.leases.entry(lease).or_insert_with(granted);
            Ok(())
        }
        Action::Update { lease, sequence, changes } => {
            update::apply_once(&mut txn, lease, sequence, &changes)
        }
        Action::Observe(observations) => {
            observations.into_iter().for_each(|observation| observe::apply(&mut txn, observation));
            Ok(())
        }
        Action::Edit { service, author, edit } => {
            txn.within_limits(&service, |txn| edit::apply(txn, &service, author, edit))
        }
    };
    (result, txn.into_events())
}

/// Carries out a change that is not committed, on a copy of the registry that only one node serves.
pub fn apply_provisionally(
    registry: &mut Registry,
    lease: LeaseId,
    change: &Change,
    time_ms: u64,
    limits: RegistryLimits,
) -> Result<(), NamingError> {
    update::apply(&mut Txn::new(registry, time_ms, limits), lease, change)
}
