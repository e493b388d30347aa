//! All that the registry holds under one instance's key.

use serde::{Deserialize, Serialize};

use crate::naming::client::SessionId;
use crate::naming::instance::Instance;
use crate::naming::overrides::Override;

/// What keeps a registration in the registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Owner {
    Session(SessionId),
    Beats,
    Persistent,
}

impl Owner {
    /// Returns the owner of an instance that is registered without a connection.
    pub fn without_session(is_ephemeral: bool) -> Self {
        if is_ephemeral { Self::Beats } else { Self::Persistent }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub owner: Owner,
    pub instance: Instance,
    /// It grows whenever the owner registers again or resumes its beats, so that a timeout which began before
    /// that has no effect.
    pub registered_ms: u64,
    /// Another owner has taken the key over. This registration counts again only if its owner proves to be alive.
    pub is_displaced: bool,
}

/// A provider that reconnects registers its address on a new session, while the old one may last until its grace
/// period ends. The old one must not keep the instance listed once the provider deregisters. Yet two live
/// clients may hold one address too, as two mirrors do, and then the instance stays until both have left.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// The newest ephemeral registration is the first, and a persistent one is the last.
    pub registrations: Vec<Registration>,
    pub overrides: Option<Box<Override>>,
}

impl Entry {
    pub const OWNERS_MAX: usize = 32;

    /// Returns the registration that counts.
    pub fn current(&self) -> Option<&Registration> {
        self.registrations.iter().find(|registration| !registration.is_displaced)
    }

    /// Returns the instance as it is listed, with the operator's override.
    pub fn listed(&self) -> Option<Instance> {
        let registered = &self.current()?.instance;
        Some(self.overrides.as_ref().map_or_else(|| registered.clone(), |all| all.applied_to(registered)))
    }

    pub fn of(&self, owner: Owner) -> Option<&Registration> {
        self.registrations.iter().find(|registration| registration.owner == owner)
    }

    pub(crate) fn of_mut(&mut self, owner: Owner) -> Option<&mut Registration> {
        self.registrations.iter_mut().find(|registration| registration.owner == owner)
    }

    pub(crate) fn has_room_for(&self, owner: Owner) -> bool {
        let others = self.registrations.iter().filter(|one| one.owner != owner && !one.is_displaced);
        others.count() < Self::OWNERS_MAX
    }

    pub(crate) fn register(&mut self, owner: Owner, instance: Instance, time_ms: u64) {
        let earlier = self.registrations.iter().position(|registration| registration.owner == owner);
        let (position, registered_ms) = match earlier.map(|at| (at, self.registrations.remove(at))) {
            Some((at, earlier)) => (
                if earlier.instance == instance { at } else { 0 },
                time_ms.max(earlier.registered_ms.saturating_add(1)),
            ),
            None => {
                // A provider that reconnects very often must not be locked out by its own old sessions.
                let oldest = self.registrations.iter().rposition(|registration| registration.is_displaced);
                oldest
                    .filter(|_| self.registrations.len() >= Self::OWNERS_MAX)
                    .map(|at| self.registrations.remove(at));
                self.displace(|_| true);
                (0, time_ms)
            }
        };
        self.registrations
            .insert(position, Registration { owner, instance, registered_ms, is_displaced: false });
        self.registrations.sort_by_key(|registration| registration.owner == Owner::Persistent);
        self.registrations.shrink_to_fit();
    }

    pub(crate) fn displace(&mut self, is_displaced: impl Fn(Owner) -> bool) {
        for registration in self.registrations.iter_mut().filter(|one| one.owner != Owner::Persistent) {
            registration.is_displaced |= is_displaced(registration.owner);
        }
    }

    pub(crate) fn remove(&mut self, owner: Owner) {
        self.registrations.retain(|registration| registration.owner != owner);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.registrations.is_empty() && self.overrides.is_none()
    }

    pub fn sessions(&self) -> impl Iterator<Item = (SessionId, &Registration)> {
        self.registrations.iter().filter_map(|registration| match registration.owner {
            Owner::Session(id) => Some((id, registration)),
            Owner::Beats | Owner::Persistent => None,
        })
    }
}
