//! What RocketMQ's name server holds: brokers, the queues of their topics, and the KV settings.
//!
//! [`Routes`] is the whole replicated state, and [`apply`] carries out a [`RouteCommand`] on it. A broker sends each
//! call to all nodes, so a repeat of any command changes no answer.
//!
//! Renewals are no part of the state. The leader watches them, and commits only its conclusions.

pub(crate) mod apply;
pub(crate) mod broker;
pub(crate) mod command;
pub(crate) mod error;
pub(crate) mod group;
pub(crate) mod kv;
pub(crate) mod registration;
pub(crate) mod route;
pub(crate) mod state;
#[cfg(test)]
mod tests;
pub(crate) mod topic;

pub use self::apply::apply;
pub use self::broker::{Broker, BrokerId, BrokerInfo, BrokerKey, DataVersion, Name, Stamp};
pub use self::command::{RegistrationStep, RouteAction, RouteCommand, TopicChange};
pub use self::error::RouteError;
pub use self::group::Group;
pub use self::kv::{KvConfig, KvTable, KvTables};
pub use self::registration::{Plan, PlanSettings, Registration};
pub use self::route::{Route, RouteOptions, RouteShare};
pub use self::state::Routes;
pub use self::topic::{Mapping, Perm, Queues, Topic};
