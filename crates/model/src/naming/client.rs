//! The clients of service discovery, their sessions, and the leases of the nodes that serve them.

use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdSet;
use serde::{Deserialize, Serialize};

use crate::auth::caller::Caller;
use crate::naming::error::NamingError;
use crate::naming::key::{InstanceKey, ServiceKey};

const LABEL_CHARS_MAX: usize = 128;

/// A node draws a new id for each lease that it asks for, so an id is never granted twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LeaseId(pub u64);

/// The right of one process to hold sessions. It also makes each of that process's updates take effect once and
/// in order, as a client's session does in Raft.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub node: String,
    /// The number of the last update, and which of its changes were refused.
    pub sequence: u64,
    pub refusals: Vec<(u32, NamingError)>,
    /// An expired lease remains until all its sessions are removed, which may take several commands.
    pub is_expired: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId {
    pub lease: LeaseId,
    pub number: u64,
}

/// A connection that holds at least one instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Session {
    pub client: Arc<ClientInfo>,
    pub held: OrdSet<(ServiceKey, InstanceKey)>,
}

impl Session {
    pub const HELD_MAX: usize = 50_000;

    pub fn held_in<'a>(&'a self, service: &'a ServiceKey) -> impl Iterator<Item = &'a InstanceKey> {
        let onward = self.held.range((service.clone(), InstanceKey::lower_bound("", 0))..);
        onward.take_while(move |(other, _)| other == service).map(|(_, key)| key)
    }
}

/// Describes a provider or a subscriber to operators.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientInfo {
    /// The id of the client's connection, or the address of a client that polls.
    pub id: String,
    /// The source address of its calls.
    pub source: IpAddr,
    /// The address that the client reports, or else the source address.
    pub address: String,
    pub app: String,
    pub sdk: String,
}

impl ClientInfo {
    pub fn new(id: String, caller: &Caller) -> Self {
        let shortened = |text: Option<&str>| format!("{:.LABEL_CHARS_MAX$}", text.unwrap_or_default());
        Self {
            id,
            source: caller.address,
            address: shortened(Some(&caller.client_address())),
            app: shortened(caller.label(Caller::APP_LABEL)),
            sdk: shortened(caller.label(Caller::SDK_LABEL)),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionRecord {
    pub service: ServiceKey,
    pub client: Arc<ClientInfo>,
    /// The clusters that it has asked for, with commas between them. Empty means all.
    pub clusters: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SubscriberQuery {
    To(ServiceKey),
    /// The subscriptions of the client with this id.
    Of(String),
    /// One subscription of each client.
    EachClient,
}
