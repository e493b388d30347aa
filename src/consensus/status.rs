use openraft::async_runtime::WatchReceiver;

use super::directory::Heard;
use super::{Consensus, Contact, leader};
use crate::domain::Revision;
use crate::storage::{ClusterId, NodeId};

/// The cluster as one node sees it.
pub struct ClusterStatus {
    pub cluster: Option<ClusterId>,
    pub node: String,
    /// `None` while this node is out of touch with a quorum, whoever it last knew to lead.
    pub leader: Option<String>,
    /// In the order of their names.
    pub members: Vec<MemberStatus>,
    pub revision: Revision,
}

pub struct MemberStatus {
    pub id: NodeId,
    pub name: String,
    pub address: String,
    pub voter: bool,
    pub heard: Heard,
}

impl Consensus {
    pub fn status(&self) -> ClusterStatus {
        let membership = self.raft.server_metrics().borrow_watched().membership_config.clone();
        let members = membership.nodes().map(|(id, member)| MemberStatus {
            id: *id,
            name: member.name.clone(),
            address: member.address.clone(),
            voter: membership.voter_ids().any(|voter| voter == *id),
            heard: if *id == self.local.id {
                Heard { client_address: Some(self.local.client_address.clone()), answers: true }
            } else {
                self.local.directory.get(&member.name)
            },
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));

        let in_contact = *self.contact().borrow() == Contact::Held;
        ClusterStatus {
            cluster: self.local.cluster(),
            node: self.local.name.clone(),
            leader: leader::current(&self.raft).filter(|_| in_contact).map(|leader| leader.member.name),
            members,
            revision: self.progress.applied().revision,
        }
    }

    pub fn is_leader(&self) -> bool {
        leader::current(&self.raft).is_some_and(|leader| leader.id.node_id == self.local.id)
    }

    pub fn is_voter(&self) -> bool {
        self.raft.voter_ids().any(|voter| voter == self.local.id)
    }

    /// Whether this node has ever held any of its cluster's state.
    pub fn has_state(&self) -> bool {
        self.progress.applied().last.is_some()
    }
}
