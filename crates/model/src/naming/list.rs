//! The instances of a service as a consumer sees them.

use std::sync::Arc;

use crate::naming::instance::Instance;
use crate::naming::service::Service;
use crate::validation::{ValidationError, check_line};

const CLUSTERS_CHARS_MAX: usize = 1024;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct InstanceFilter {
    /// Names with commas between them, exactly as the client has sent them. Blank means all.
    pub clusters: Arc<str>,
    pub is_healthy_only: bool,
}

impl InstanceFilter {
    pub fn new(clusters: &str, is_healthy_only: bool) -> Result<Self, ValidationError> {
        check_line("clusters", clusters, CLUSTERS_CHARS_MAX)?;
        Ok(Self { clusters: clusters.into(), is_healthy_only })
    }

    pub fn admits(&self, instance: &Instance) -> bool {
        let is_in = |name: &str| name.trim() == instance.key.cluster();
        (self.clusters.trim().is_empty() || self.clusters.split(',').any(is_in))
            && (instance.is_healthy || !self.is_healthy_only)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InstanceList {
    pub instances: Vec<Instance>,
    /// Too few instances are healthy, so all are reported as healthy.
    pub is_protected: bool,
}

impl InstanceList {
    /// As in Nacos, the filter comes before the protect threshold. So a consumer that asks for healthy instances
    /// alone never gets any other.
    pub fn of(service: &Service, filter: &InstanceFilter) -> Self {
        let mut instances: Vec<_> =
            service.instances().filter(|one| one.is_enabled && filter.admits(one)).collect();
        let healthy = instances.iter().filter(|one| one.is_healthy).count();
        let threshold = service.settings.as_ref().map(|settings| settings.protect_threshold);
        let is_protected = threshold.is_some_and(|threshold| threshold.is_reached(healthy, instances.len()));
        instances.iter_mut().for_each(|one| one.is_healthy |= is_protected);
        Self { instances, is_protected }
    }
}
