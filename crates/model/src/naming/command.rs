//! The commands that change the registry.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::config::key::Key;
use crate::naming::client::{ClientInfo, LeaseId};
use crate::naming::event::Cause;
use crate::naming::instance::Instance;
use crate::naming::key::{InstanceKey, ServiceKey};
use crate::naming::overrides::OverridePatch;
use crate::naming::settings::SettingsPatch;

/// What a change or an instance takes in memory and in apply, besides its text.
const ITEM_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamingCommand {
    pub time_ms: u64,
    /// The limits are those of the node that proposes, as apply must not depend on any node's own flags.
    pub limits: RegistryLimits,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryLimits {
    pub services: u64,
    pub instances: u64,
}

impl RegistryLimits {
    pub const DEFAULT: Self = Self { services: 200_000, instances: 2_000_000 };
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Grant {
        lease: LeaseId,
        node: String,
    },
    /// The next changes of one node's clients. A node sends an update again until it knows the result, and only
    /// then sends the next.
    Update {
        lease: LeaseId,
        sequence: u64,
        changes: Arc<[Change]>,
    },
    /// The leader's conclusions. Each names what it has judged, and has no effect if that has changed since.
    Observe(Vec<Observation>),
    Edit {
        service: ServiceKey,
        author: String,
        edit: Edit,
    },
}

/// `session` is the number of a session within the update's lease.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Replaces all that the session holds in the service.
    Hold {
        session: u64,
        client: Arc<ClientInfo>,
        service: ServiceKey,
        instances: Vec<Instance>,
    },
    /// Removes all that the session holds in the service. The client calls from `source`, and has named `named`.
    Release {
        session: u64,
        source: IpAddr,
        service: ServiceKey,
        named: Option<InstanceKey>,
    },
    /// Makes the session's displaced registrations in the service count again.
    Confirm {
        session: u64,
        service: ServiceKey,
    },
    End {
        session: u64,
        cause: Cause,
    },
    /// Registers a persistent instance, or one that beats.
    Register {
        service: ServiceKey,
        instance: Instance,
    },
    Deregister {
        service: ServiceKey,
        instance: InstanceKey,
        is_ephemeral: bool,
    },
    /// An instance that is unhealthy or displaced has sent a beat.
    Revive {
        service: ServiceKey,
        instance: InstanceKey,
    },
    /// Raises the service's stamp above one that the node has given out provisionally.
    Restamp {
        service: ServiceKey,
        above_ms: u64,
    },
    /// Stands in for a change that the node has given up, so that the others keep their positions in a retry.
    Abandoned,
}

impl Change {
    pub fn session(&self) -> Option<u64> {
        match self {
            Self::Hold { session, .. }
            | Self::Release { session, .. }
            | Self::Confirm { session, .. }
            | Self::End { session, .. } => Some(*session),
            Self::Register { .. }
            | Self::Deregister { .. }
            | Self::Revive { .. }
            | Self::Restamp { .. }
            | Self::Abandoned => None,
        }
    }

    /// Returns the service and the instances that the change registers, if it registers any.
    pub fn registered(&self) -> Option<(&ServiceKey, &[Instance])> {
        match self {
            Self::Hold { service, instances, .. } => Some((service, instances)),
            Self::Register { service, instance } => Some((service, std::slice::from_ref(instance))),
            _ => None,
        }
    }

    /// Estimates the change's size, as a measure of its memory and of the work to apply it.
    pub fn bytes(&self) -> usize {
        let registered = self.registered().map_or(0, |(service, instances)| {
            service.joined().len() + instances.iter().map(|one| ITEM_BYTES + one.text_bytes()).sum::<usize>()
        });
        ITEM_BYTES + registered
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Observation {
    /// Removes some of the lease's sessions, and the lease itself with the last.
    LeaseExpired(LeaseId),
    BeatsMissed {
        service: ServiceKey,
        instance: InstanceKey,
        registered_ms: u64,
    },
    BeatsStopped {
        service: ServiceKey,
        instance: InstanceKey,
        registered_ms: u64,
    },
    Probed {
        service: ServiceKey,
        instance: InstanceKey,
        registered_ms: u64,
        is_healthy: bool,
    },
    OverrideExpired {
        service: ServiceKey,
        instance: InstanceKey,
        left_ms: Option<u64>,
    },
    ServiceUnused {
        service: ServiceKey,
        stamp_ms: u64,
    },
}

/// An operator's change to one service.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    Set {
        expected: Presence,
        patch: SettingsPatch,
    },
    /// Drops the settings, and keeps the instances.
    Reset,
    Remove,
    Override {
        required: Required,
        instances: Vec<InstanceKey>,
        patch: OverridePatch,
    },
    /// This edit and the next are only for a persistent instance.
    SetHealth {
        instance: InstanceKey,
        is_healthy: bool,
    },
    Deregister(InstanceKey),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    Absent,
    Present,
    Any,
}

/// What must exist for an override to be set. An override may be set before its instance comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Required {
    Nothing,
    Service,
    Instances,
}

/// Describes the edit for the audit log, up to the name of the service.
impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { expected: Presence::Absent, .. } => f.write_str("create"),
            Self::Set { .. } => f.write_str("change the settings of"),
            Self::Reset => f.write_str("reset the settings of"),
            Self::Remove => f.write_str("remove"),
            Self::Override { instances, patch, .. } => {
                let changes = [
                    patch.resets.then(|| "reset".into()),
                    patch.is_enabled.map(|is_enabled| if is_enabled { "enabled" } else { "disabled" }.into()),
                    patch.weight.map(|weight| format!("weight {weight}")),
                    patch.metadata.as_ref().map(|_| "metadata".into()),
                ];
                let changes = changes.into_iter().flatten().join(", ");
                match &instances[..] {
                    [only] => write!(f, "override {only} ({changes}) of"),
                    _ => write!(f, "override {} instances ({changes}) of", instances.len()),
                }
            }
            Self::Deregister(instance) => write!(f, "deregister {instance} of"),
            Self::SetHealth { instance, is_healthy } => {
                write!(f, "mark {instance} as {} in", if *is_healthy { "healthy" } else { "unhealthy" })
            }
        }
    }
}
