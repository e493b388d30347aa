//! What the console offers to a caller.

use model::auth::Right;
use model::config::{ConfigKey, NamespaceId, Pattern};
use model::naming::ServiceKey;

use crate::auth::context::{AuthContext, Permission};

/// Decides which controls the console shows. It grants nothing, as each operation makes its own check.
pub struct UiPermissions(pub(crate) AuthContext);

impl UiPermissions {
    pub fn user(&self) -> Option<&str> {
        self.0.user().ok().map(|(name, _)| name)
    }

    pub fn read(&self, key: &ConfigKey) -> bool {
        self.0.allows(&Permission::Config(Right::Read, key))
    }

    pub fn write(&self, key: &ConfigKey) -> bool {
        self.0.allows(&Permission::Config(Right::Write, key))
    }

    pub fn read_in(&self, namespace: &NamespaceId) -> bool {
        self.0.allows(&Permission::ReadAnyIn(&Pattern::Exact(namespace.to_string())))
    }

    pub fn write_in(&self, namespace: &NamespaceId) -> bool {
        self.0.allows(&Permission::WriteAnyIn(Some(namespace)))
    }

    pub fn write_anywhere(&self) -> bool {
        self.0.allows(&Permission::WriteAnyIn(None))
    }

    pub fn list_services(&self) -> bool {
        self.0.allows(&Permission::ListServicesIn(&Pattern::Any))
    }

    pub fn write_services_in(&self, namespace: &NamespaceId) -> bool {
        self.0.allows(&Permission::WriteServicesIn(namespace))
    }

    pub fn write_service(&self, key: &ServiceKey) -> bool {
        self.0.allows(&Permission::Service(Right::Write, key))
    }

    pub fn administer(&self) -> bool {
        self.0.allows(&Permission::Admin(""))
    }

    pub fn manage_accounts(&self) -> bool {
        self.0.allows(&Permission::Accounts { action: "", owner: None })
    }
}
