//! Asking who listens to what.

use serde::{Deserialize, Serialize};

use super::{ConfigKey, Md5};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ListenerQuery {
    To(ConfigKey),
    /// By [`Caller::client_address`](super::Caller::client_address).
    From(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListenRecord {
    pub key: ConfigKey,
    pub client_address: String,
    /// What the client last said it has, or was last served.
    pub held: Option<Md5>,
}

/// Those of one node.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clients {
    pub streams: u64,
    pub polls: u64,
}

/// Knows the listens of one node.
pub trait ListenerSource: Send + Sync {
    /// It may take long enough to need a thread of its own.
    fn find(&self, query: &ListenerQuery) -> Vec<ListenRecord>;

    fn clients(&self) -> Clients;
}
