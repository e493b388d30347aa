//! The commands that change the routes and the KV settings.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::routes::broker::{BrokerInfo, BrokerKey, DataVersion, Name, Stamp};
use crate::routes::kv::KvTables;
use crate::routes::topic::{Mapping, Queues};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteCommand {
    pub time_ms: u64,
    /// The limit is that of the node that proposes, as apply must not depend on any node's own flags.
    pub topics_max: u64,
    pub action: RouteAction,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum RouteAction {
    Register(Box<RegistrationStep>),
    /// It has no effect if the broker has left and joined again since `joined`.
    Unregister {
        broker: BrokerKey,
        joined: Stamp,
    },
    /// The leader's conclusion. It has no effect if a registration has been logged since `stamp`.
    Expire {
        broker: BrokerKey,
        stamp: Stamp,
    },
    /// Sets the topic's queues in each of these groups that exists.
    RegisterTopic {
        topic: Name,
        queues: Vec<(Name, Queues)>,
    },
    DeleteTopic {
        topic: Name,
        cluster: Option<Name>,
    },
    SetWritable {
        group: Name,
        is_writable: bool,
    },
    PutKv {
        tables: KvTables,
        overwrites: bool,
    },
    DeleteKv {
        namespace: Name,
        key: Name,
    },
}

/// What a registration changes, or a part of that which is small enough for one entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistrationStep {
    pub info: BrokerInfo,
    pub version: DataVersion,
    /// The step leaves out the topics that the group had, so it has no effect if the broker has gone since.
    pub needs_broker: bool,
    /// The version is stored only with the last step, so it never claims topics that are missing.
    pub is_last: bool,
    /// Whether the registration has exactly one topic, as it does when an operator has just updated that.
    pub is_single: bool,
    pub changes: Vec<(Name, TopicChange)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum TopicChange {
    Set(Queues),
    Map(Arc<Mapping>),
    Remove,
}

impl RouteAction {
    /// Brokers must be able to come and go while a disk is nearly full.
    pub fn is_urgent(&self) -> bool {
        !matches!(self, Self::PutKv { .. })
    }
}

/// Describes the action for the audit log.
impl fmt::Display for RouteAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(step) => write!(f, "register {} as {}", step.info.key, step.info.id.0),
            Self::Unregister { broker, .. } => write!(f, "unregister {broker}"),
            Self::Expire { broker, .. } => write!(f, "remove {broker}"),
            Self::RegisterTopic { topic, .. } => write!(f, "register the topic {topic}"),
            Self::DeleteTopic { topic, cluster: None } => write!(f, "delete the topic {topic}"),
            Self::DeleteTopic { topic, cluster: Some(cluster) } => {
                write!(f, "delete the topic {topic} in {cluster}")
            }
            Self::SetWritable { group, is_writable: true } => {
                write!(f, "add the write permission of {group}")
            }
            Self::SetWritable { group, is_writable: false } => {
                write!(f, "wipe the write permission of {group}")
            }
            Self::PutKv { tables, .. } => {
                let keys = tables
                    .iter()
                    .flat_map(|(namespace, table)| table.keys().map(move |key| (namespace, key)));
                match keys.exactly_one() {
                    Ok((namespace, key)) => write!(f, "put the KV setting {namespace}/{key}"),
                    Err(all) => write!(f, "put {} KV settings", all.count()),
                }
            }
            Self::DeleteKv { namespace, key } => write!(f, "delete the KV setting {namespace}/{key}"),
        }
    }
}
