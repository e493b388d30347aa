//! The history of instances: when each came, changed and went, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::naming::instance::Instance;
use crate::naming::key::{InstanceKey, ServiceKey};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceEvent {
    /// Events are numbered from 1, across all services.
    pub number: u64,
    pub time_ms: u64,
    pub service: ServiceKey,
    pub instance: InstanceKey,
    pub transition: Transition,
    pub cause: Cause,
}

impl InstanceEvent {
    /// Each event replaces the one that came this many before it.
    pub const KEPT_MAX: u64 = 200_000;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transition {
    Added,
    Removed,
    Disabled,
    Enabled,
    Unhealthy,
    Healthy,
    /// The weight or the metadata has changed.
    Changed,
}

impl Transition {
    /// Returns the most significant of the differences, if there are any.
    pub(crate) fn between(before: Option<&Instance>, after: Option<&Instance>) -> Option<Self> {
        Some(match (before, after) {
            _ if before == after => return None,
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            (Some(before), Some(after)) if before.is_enabled != after.is_enabled => {
                if after.is_enabled {
                    Self::Enabled
                } else {
                    Self::Disabled
                }
            }
            (Some(before), Some(after)) if before.is_healthy != after.is_healthy => {
                if after.is_healthy {
                    Self::Healthy
                } else {
                    Self::Unhealthy
                }
            }
            _ => Self::Changed,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Disabled => "disabled",
            Self::Enabled => "enabled",
            Self::Unhealthy => "unhealthy",
            Self::Healthy => "healthy",
            Self::Changed => "changed",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Registration,
    Deregistration,
    ConnectionClosed,
    ConnectionSilent,
    /// The node ended the connection or may have made the client end it, and the grace period has passed.
    NoReconnection,
    /// The lease of the node with this name has expired.
    LeaseExpired(String),
    /// The client has proved that it is alive, after another had taken its address over.
    Confirmation,
    Beat,
    NoBeats,
    Probe,
    /// The name is empty if no login was needed.
    Operator(String),
}

impl Cause {
    /// A name for programs, which never changes.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Registration => "registration",
            Self::Deregistration => "deregistration",
            Self::ConnectionClosed => "connection_closed",
            Self::ConnectionSilent => "connection_silent",
            Self::NoReconnection => "no_reconnection",
            Self::LeaseExpired(_) => "lease_expired",
            Self::Confirmation => "confirmation",
            Self::Beat => "beat",
            Self::NoBeats => "no_beats",
            Self::Probe => "probe",
            Self::Operator(_) => "operator",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registration => f.write_str("it was registered"),
            Self::Deregistration => f.write_str("it was deregistered"),
            Self::ConnectionClosed => f.write_str("its client closed the connection"),
            Self::ConnectionSilent => f.write_str("its client stopped answering"),
            Self::NoReconnection => f.write_str("its client was disconnected, and did not come back in time"),
            Self::LeaseExpired(node) => {
                write!(f, "the node {node} was lost, and its client did not come back in time")
            }
            Self::Confirmation => f.write_str("an earlier client still holds it"),
            Self::Beat => f.write_str("its beats resumed"),
            Self::NoBeats => f.write_str("its beats stopped"),
            Self::Probe => f.write_str("a probe found it so"),
            Self::Operator(user) if user.is_empty() => f.write_str("an operator changed it"),
            Self::Operator(user) => write!(f, "{user} changed it"),
        }
    }
}
