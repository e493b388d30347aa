//! Service discovery: services, their instances, and the clients that hold them.
//!
//! The [`Registry`] is the whole replicated state, and [`apply`] carries out a [`NamingCommand`] on it.
//!
//! - A persistent instance stays until it is deregistered.
//! - An instance that is registered over HTTP stays for as long as it beats.
//! - An instance that is registered on a connection belongs to that session, and the session belongs to the
//!   lease of its node.
//!
//! Beats and renewals are no part of the state. The leader watches them, and commits only its conclusions.

pub(crate) mod apply;
pub(crate) mod client;
pub(crate) mod command;
pub(crate) mod entry;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod instance;
pub(crate) mod key;
pub(crate) mod list;
pub(crate) mod metadata;
pub(crate) mod overrides;
pub(crate) mod registry;
pub(crate) mod service;
pub(crate) mod settings;

pub use self::apply::{apply, apply_provisionally};
pub use self::client::{ClientInfo, Lease, LeaseId, Session, SessionId, SubscriberQuery, SubscriptionRecord};
pub use self::command::{
    Action, Change, Edit, NamingCommand, Observation, Presence, RegistryLimits, Required,
};
pub use self::entry::{Entry, Owner, Registration};
pub use self::error::NamingError;
pub use self::event::{Cause, InstanceEvent, Transition};
pub use self::instance::{BeatTiming, Instance, Weight};
pub use self::key::{InstanceKey, ServiceKey};
pub use self::list::{InstanceFilter, InstanceList};
pub use self::metadata::Metadata;
pub use self::overrides::{MetadataEdit, Override, OverridePatch};
pub use self::registry::{KeySetVersion, Registry, RegistryCounters};
pub use self::service::{InstanceCounts, Service};
pub use self::settings::{Cluster, HealthCheck, ProtectThreshold, Settings, SettingsPatch};
