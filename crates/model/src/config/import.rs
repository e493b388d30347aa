//! A config to import from an archive, or to clone from another namespace.

use crate::config::key::ConfigKey;
use crate::config::namespace_id::NamespaceId;
use crate::config::patch::PublishPatch;
use crate::validation::ValidationError;

#[derive(Debug, Clone)]
pub struct ImportItem {
    pub group: String,
    pub data_id: String,
    pub patch: PublishPatch,
}

impl ImportItem {
    pub fn key_in(&self, namespace: &NamespaceId) -> Result<ConfigKey, ValidationError> {
        let Self { group, data_id, .. } = self;
        ConfigKey::new(namespace.as_str(), group, data_id)
            .map_err(|cause| cause.within(format_args!("{group:.128}/{data_id:.256}")))
    }
}
