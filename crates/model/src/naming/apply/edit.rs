//! Applies an operator's changes.

use crate::naming::apply::txn::Txn;
use crate::naming::command::{Edit, Presence, Required};
use crate::naming::entry::{Entry, Owner};
use crate::naming::error::NamingError;
use crate::naming::event::Cause;
use crate::naming::key::{InstanceKey, ServiceKey};
use crate::naming::settings::Settings;

pub fn apply(txn: &mut Txn, key: &ServiceKey, author: String, edit: Edit) -> Result<(), NamingError> {
    let (found, cause) = (txn.registry.service(key).cloned(), Cause::Operator(author));
    let service = || found.as_deref().ok_or_else(|| NamingError::NoSuchService(key.clone()));
    let listed = |instance: &InstanceKey| {
        let current = service()?.entry(instance).and_then(Entry::current);
        current.ok_or_else(|| NamingError::NoSuchInstance(key.clone(), instance.clone()))
    };
    match edit {
        Edit::Set { expected: Presence::Absent, .. } if found.is_some() => {
            return Err(NamingError::ServiceExists(key.clone()));
        }
        Edit::Set { expected, patch } => {
            if expected == Presence::Present {
                service()?;
            }
            let before = found.as_ref().and_then(|service| service.settings.as_deref()).cloned();
            set_settings(txn, key, Some(before.unwrap_or_default().patched(patch)));
        }
        Edit::Reset => service().map(|_| set_settings(txn, key, None))?,
        Edit::Remove if service()?.entries().any(|(_, entry)| !entry.registrations.is_empty()) => {
            return Err(NamingError::ServiceNotEmpty(key.clone()));
        }
        Edit::Remove => txn.registry.remove_service(key),
        Edit::Override { required, instances, patch } => {
            match required {
                Required::Nothing => {}
                Required::Service => _ = service()?,
                Required::Instances => {
                    instances.iter().try_for_each(|instance| listed(instance).map(drop))?
                }
            }
            let bytes_before = found.as_ref().map_or(0, |service| service.bytes());
            for instance in &instances {
                txn.edit_entry(key, instance, &cause, |entry| {
                    entry.overrides =
                        entry.overrides.take().unwrap_or_default().patched(&patch).map(Box::new);
                });
                let overrides = txn.registry.entry(key, instance).and_then(|entry| entry.overrides.as_ref());
                if overrides.is_some_and(|overrides| overrides.metadata.check().is_err()) {
                    return Err(NamingError::OverrideTooLarge(key.clone(), instance.clone()));
                }
                // Each instance gets its own copy of merged metadata, so the work must stop at the limit.
                txn.check_service_growth(key, bytes_before)?;
            }
        }
        Edit::SetHealth { instance, .. } if listed(&instance)?.owner != Owner::Persistent => {
            return Err(NamingError::HealthFollowsClient(key.clone(), instance));
        }
        Edit::SetHealth { instance, is_healthy } => txn.edit_entry(key, &instance, &cause, |entry| {
            if let Some(registration) = entry.of_mut(Owner::Persistent) {
                registration.instance.is_healthy = is_healthy;
            }
        }),
        Edit::Deregister(instance) if listed(&instance)?.owner != Owner::Persistent => {
            return Err(NamingError::HeldByClient(key.clone(), instance));
        }
        Edit::Deregister(instance) => {
            txn.edit_entry(key, &instance, &cause, |entry| entry.remove(Owner::Persistent))
        }
    }
    Ok(())
}

/// The protect threshold shapes the list, so the stamp rises too.
fn set_settings(txn: &mut Txn, key: &ServiceKey, settings: Option<Settings>) {
    if txn.registry.service(key).is_none_or(|service| service.settings.as_deref() != settings.as_ref()) {
        txn.stamp(key);
        txn.registry.set_settings(key, settings);
    }
}
