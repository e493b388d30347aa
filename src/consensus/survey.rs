//! Asks the listed peers who they are, and says what is wrong with the answers.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::links::{Links, distrust};
use super::local::LocalNode;
use super::wire::{self, pb};
use crate::storage::{ClusterId, Member, NodeId};

/// What was found at the address of one listed peer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sighting {
    Silent,
    /// It answers, but must not be counted on for this reason.
    Unfit(String),
    Node {
        id: NodeId,
        cluster: Option<ClusterId>,
        lists_same_peers: bool,
        has_room: bool,
    },
}

/// All listed peers but this node, by name.
#[derive(Default)]
pub struct Survey(BTreeMap<String, (Member, Sighting)>);

impl Survey {
    pub async fn take(local: &LocalNode, links: &Links) -> Self {
        let others = local.peers.iter().filter(|(name, _)| *name != local.name);
        let sightings = others.map(async |(name, address)| {
            let member = Member { name: name.into(), address: address.to_string() };
            let (client_address, sighting) = match links.hello(&member.address).await {
                Ok(introduction) => {
                    (introduction.client_address.parse().ok(), judge(local, &member, introduction))
                }
                Err(status) => (
                    None,
                    distrust(&status).map_or(Sighting::Silent, |cause| Sighting::Unfit(cause.to_string())),
                ),
            };
            let is_ours = sighting.cluster().is_some_and(|theirs| Some(theirs) == local.cluster());
            local.directory.note(name, client_address.filter(|_| is_ours));
            if matches!(sighting, Sighting::Unfit(_)) || sighting.foreign_cluster(local).is_some() {
                links.forget(&member.address);
            }
            (member.name.clone(), (member, sighting))
        });
        Self(join_all(sightings.collect::<Vec<_>>()).await.into_iter().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Member, Sighting)> {
        self.0.values()
    }

    /// Logs each trouble when it begins and when it ends, not for as long as it lasts.
    pub fn log_changes_since(&self, earlier: &Self, local: &LocalNode) {
        for (name, (member, sighting)) in &self.0 {
            let trouble = sighting.trouble(local);
            if trouble == earlier.0.get(name).and_then(|(_, sighting)| sighting.trouble(local)) {
                continue;
            }
            match trouble {
                Some(trouble) => tracing::warn!("peer {name} at {} {trouble}", member.address),
                None => tracing::info!("peer {name} at {} answers", member.address),
            }
        }
    }
}

impl Sighting {
    pub fn cluster(&self) -> Option<ClusterId> {
        match self {
            Self::Node { cluster, .. } => *cluster,
            Self::Silent | Self::Unfit(_) => None,
        }
    }

    /// Its cluster, if both it and this node have one and they differ.
    pub fn foreign_cluster(&self, local: &LocalNode) -> Option<ClusterId> {
        self.cluster().filter(|theirs| local.cluster().is_some_and(|ours| ours != *theirs))
    }

    fn trouble(&self, local: &LocalNode) -> Option<String> {
        if let Some(theirs) = self.foreign_cluster(local) {
            return Some(format!(
                "belongs to another cluster, {theirs}, and is refused; check --peers and its data directory"
            ));
        }
        match self {
            Self::Silent => Some("does not answer".into()),
            Self::Unfit(cause) => Some(cause.clone()),
            Self::Node { lists_same_peers: false, cluster: None, .. } if local.cluster().is_none() => {
                Some("lists other names in --peers; a new cluster needs the same list on all nodes".into())
            }
            Self::Node { .. } => None,
        }
    }
}

fn judge(local: &LocalNode, listed: &Member, introduction: pb::Introduction) -> Sighting {
    if introduction.versions != Some(wire::VERSIONS) {
        let (theirs, ours) = (introduction.versions, wire::VERSIONS);
        return Sighting::Unfit(format!("speaks {theirs:?} and this node {ours:?}; run compatible releases"));
    }
    if introduction.name != listed.name {
        return Sighting::Unfit(format!(
            "calls itself {:?}; check --peers and its --name",
            introduction.name
        ));
    }
    Sighting::Node {
        id: NodeId(introduction.node),
        cluster: introduction.cluster.map(ClusterId),
        lists_same_peers: introduction.peer_names == local.peers.names(),
        has_room: !introduction.short_of_space,
    }
}
