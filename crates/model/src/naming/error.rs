//! Why the registry refuses a command.

use serde::{Deserialize, Serialize};

use crate::naming::key::{InstanceKey, ServiceKey};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NamingError {
    #[error("there is no service {0}; check its name, group and namespace")]
    NoSuchService(ServiceKey),
    #[error("{0} has no instance {1}; check its address and cluster")]
    NoSuchInstance(ServiceKey, InstanceKey),
    #[error("the service {0} exists already; update it instead")]
    ServiceExists(ServiceKey),
    #[error("{0} has instances; deregister them first")]
    ServiceNotEmpty(ServiceKey),
    #[error("{0} has persistent instances, and takes no ephemeral ones; register with ephemeral=false")]
    ServiceIsPersistent(ServiceKey),
    #[error("{0} has ephemeral instances, and takes no persistent ones; register with ephemeral=true")]
    ServiceIsEphemeral(ServiceKey),
    #[error("the health of {1} in {0} follows its connection or its beats; disable the instance instead")]
    HealthFollowsClient(ServiceKey, InstanceKey),
    #[error("the provider of {1} in {0} would register it again; disable the instance, or stop the provider")]
    HeldByClient(ServiceKey, InstanceKey),
    #[error(
        "{1} in {0} is probed, which would undo the change; set its cluster's health check to NONE first"
    )]
    HealthFollowsProbes(ServiceKey, InstanceKey),
    #[error("the cluster has the {0} services that --max-services allows; remove some, or raise it")]
    TooManyServices(u64),
    #[error("the cluster has the {0} instances that --max-instances allows; remove some, or raise it")]
    TooManyInstances(u64),
    #[error("all instances together would take over {0} MiB; remove some, or shorten their metadata")]
    RegistryTooLarge(u64),
    #[error("the list of {0} would take over {1} MiB; split the service, or shorten the metadata")]
    ServiceTooLarge(ServiceKey, u64),
    #[error("one connection can register at most {0} instances; use several clients")]
    TooManyOnConnection(u64),
    #[error("{2} connections have registered {1} in {0}; give each provider its own address")]
    TooManyOwners(ServiceKey, InstanceKey, u64),
    #[error(
        "the override of {1} in {0} would have more metadata than an instance may; remove some entries first"
    )]
    OverrideTooLarge(ServiceKey, InstanceKey),
    #[error("this node was out of touch with its cluster for too long; connect again")]
    LeaseExpired,
    /// Unlike any other error, this one means that the update's other changes have taken effect.
    #[error("{} of the changes are refused", .0.len())]
    Changes(Vec<(u32, NamingError)>),
}
