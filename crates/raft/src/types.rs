//! The ids of nodes and clusters, and the one configuration of openraft's generic types.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::proposal::{Proposal, Response};

openraft::declare_raft_types!(
    pub Types:
        D = Proposal,
        R = Option<Response>,
        NodeId = NodeId,
        Node = Member,
);

pub type Entry = openraft::Entry<LeaderId, Payload>;
pub type Payload = openraft::EntryPayload<Proposal, Membership>;
pub type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, NodeId>;
pub type LogId = openraft::LogId<LeaderId>;
pub type Membership = openraft::Membership<NodeId, Member>;
pub type SnapshotMeta = openraft::SnapshotMeta<LeaderId, Membership>;
pub type StoredMembership = openraft::StoredMembership<LeaderId, Membership>;
pub type Vote = openraft::Vote<LeaderId>;

/// Chosen at random when a data directory is created.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

impl From<u64> for NodeId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// The peer address at which a leader last found the member. Empty for a node that started with no peers.
    pub address: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
