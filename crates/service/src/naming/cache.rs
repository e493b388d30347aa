//! This node's copy of the registry.

use model::naming::{LeaseId, Registry};
use store::NamingObserver;
use tokio::sync::watch;

use crate::availability::Freshness;

#[derive(Default)]
pub struct RegistryCache(watch::Sender<Registries>);

#[derive(Default)]
pub struct Registries {
    committed: Registry,
    /// The committed registry as it was when the quorum was lost, with the changes that this node has taken since.
    provisional: Option<Registry>,
}

impl Registries {
    /// Returns the registry that pushes and stale answers come from.
    pub fn served(&self) -> &Registry {
        self.provisional.as_ref().unwrap_or(&self.committed)
    }
}

impl RegistryCache {
    pub fn committed(&self) -> Registry {
        self.0.borrow().committed.clone()
    }

    /// Apply waits for `read`, so that must be short.
    pub fn read<T>(&self, freshness: Freshness, read: impl FnOnce(&Registry) -> T) -> T {
        let registries = self.0.borrow();
        read(if freshness == Freshness::Fresh { &registries.committed } else { registries.served() })
    }

    pub fn is_provisional(&self) -> bool {
        self.0.borrow().provisional.is_some()
    }

    pub fn set_provisional(&self, registry: Option<Registry>) {
        self.0.send_modify(|registries| registries.provisional = registry);
    }

    pub fn changes(&self) -> watch::Receiver<Registries> {
        self.0.subscribe()
    }

    /// This node must have applied the lease's grant.
    pub async fn wait_for_expiry(&self, id: LeaseId) {
        let has_expired =
            |all: &Registries| all.committed.leases.get(&id).is_none_or(|lease| lease.is_expired);
        self.changes().wait_for(has_expired).await.ok();
    }
}

impl NamingObserver for RegistryCache {
    fn registry_changed(&self, registry: &Registry) {
        self.0.send_modify(|registries| registries.committed = registry.clone());
    }
}
