use super::Service;
use crate::access::{Need, Permit};
use crate::domain::{Caller, ConfigKey, NamespaceId, Pattern, Right};

/// What is worth offering to a caller. It decides nothing: each operation checks for itself.
pub struct Abilities(Permit);

impl Service {
    /// By the accounts that this node knows, with or without a quorum.
    pub async fn abilities(&self, caller: &Caller) -> Abilities {
        Abilities(self.access.permit(caller).await)
    }
}

impl Abilities {
    pub fn user(&self) -> Option<&str> {
        self.0.user().ok().map(|(name, _)| name)
    }

    pub fn read(&self, key: &ConfigKey) -> bool {
        self.0.allows(&Need::Config(Right::Read, key))
    }

    pub fn write(&self, key: &ConfigKey) -> bool {
        self.0.allows(&Need::Config(Right::Write, key))
    }

    pub fn read_in(&self, namespace: &NamespaceId) -> bool {
        self.0.allows(&Need::Browse(&Pattern::Exact(namespace.to_string())))
    }

    pub fn write_in(&self, namespace: &NamespaceId) -> bool {
        self.0.allows(&Need::Fill(Some(namespace)))
    }

    pub fn write_anywhere(&self) -> bool {
        self.0.allows(&Need::Fill(None))
    }

    pub fn administer(&self) -> bool {
        self.0.allows(&Need::Admin(""))
    }

    pub fn manage_accounts(&self) -> bool {
        self.0.allows(&Need::Accounts { action: "", owner: None })
    }
}
