//! Asks the listed peers and the members who they are, and says what is wrong with the answers.

use futures::future::join_all;
use itertools::Itertools;
use tonic::Status;

use super::copy_review::DiskReport;
use super::directory::Heard;
use super::links::distrust;
use super::local::LocalNode;
use super::wire::{self, pb};
use super::{Consensus, Vitals};
use crate::metrics::METRICS;
use crate::storage::{ClusterId, LogId, Member, NodeId, StoredMembership};

/// What was found at one address.
pub enum Sighting {
    Silent,
    /// It answers, but must not be counted on for this reason.
    Unfit(String),
    Node(Box<Found>),
}

pub struct Found {
    pub id: NodeId,
    pub cluster: Option<ClusterId>,
    pub former_clusters: Vec<ClusterId>,
    pub lists_same_peers: bool,
    /// The members that it knows to be committed, and the entry that lists them.
    pub members: Vec<NodeId>,
    pub members_entry: Option<LogId>,
    pub disk: Option<DiskReport>,
    pub vitals: Vitals,
}

/// An address at which a node of some name should be.
pub struct Place {
    pub member: Member,
    /// Whether it is from `--peers`, and not only from the membership.
    pub is_listed: bool,
    pub sighting: Sighting,
    trouble: Option<String>,
}

/// All places but this node's.
#[derive(Default)]
pub struct Survey(Vec<Place>);

impl Survey {
    pub async fn take(consensus: &Consensus) -> Self {
        let (Consensus { local, links, .. }, membership) = (consensus, consensus.membership());
        let sought_by = local.cluster().filter(|_| consensus.is_member());
        let listed = local
            .peers
            .iter()
            .map(|(name, address)| (Member { name: name.into(), address: address.to_string() }, true));
        let recorded = membership.nodes().map(|(_, member)| (member.clone(), false));
        let places = listed
            .chain(recorded)
            .filter(|(member, _)| member.name != local.name && !member.address.is_empty());
        let places = places.unique_by(|(member, _)| member.clone()).map(async |(member, is_listed)| {
            let sighting = Sighting::of(local, &member, links.hello(&member.address, sought_by).await);
            if matches!(sighting, Sighting::Unfit(_))
                || sighting.node().is_some_and(|node| node.is_foreign(local))
            {
                links.forget(&member.address);
            }
            Place { member, is_listed, sighting, trouble: None }
        });
        let mut survey = Self(join_all(places.collect::<Vec<_>>()).await);

        // The listed come last, and so count where a node answers at two addresses.
        let answers = survey.nodes().rev().map(|(place, node)| {
            (
                node.id,
                Heard { address: place.member.address.clone(), vitals: node.vitals.clone(), answers: true },
            )
        });
        local.directory.update(answers, |id| membership.get_node(&id).is_some());
        let troubles: Vec<_> =
            survey.0.iter().map(|place| survey.trouble_at(place, local, &membership)).collect();
        survey.0.iter_mut().zip(troubles).for_each(|(place, trouble)| place.trouble = trouble);
        survey
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.iter()
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (&Place, &Found)> {
        self.0.iter().filter_map(|place| Some((place, place.sighting.node()?)))
    }

    /// Logs each trouble when it begins and when it ends, not for as long as it lasts.
    pub fn log_changes_since(&self, earlier: &Self) {
        for Place { member, sighting, trouble, .. } in &self.0 {
            let before = earlier
                .0
                .iter()
                .find(|place| place.member == *member)
                .and_then(|place| place.trouble.as_ref());
            match trouble {
                _ if trouble.as_ref() == before => {}
                Some(trouble) => {
                    METRICS.nacos.peer_troubles.inc();
                    tracing::warn!("peer {} at {} {trouble}", member.name, member.address);
                }
                None if sighting.node().is_some() => {
                    tracing::info!("peer {} at {} answers", member.name, member.address)
                }
                None => {}
            }
        }
    }

    fn trouble_at(&self, place: &Place, local: &LocalNode, membership: &StoredMembership) -> Option<String> {
        let name = &place.member.name;
        let is_elsewhere = self
            .nodes()
            .any(|(other, node)| other.member.name == *name && membership.get_node(&node.id).is_some());
        let has_left =
            membership.log_id().is_some() && membership.nodes().all(|(_, member)| member.name != *name);
        match &place.sighting {
            Sighting::Node(node) if node.is_foreign(local) => Some(format!(
                "belongs to another cluster, {}, and is refused; check --peers and its data directory",
                node.cluster?
            )),
            Sighting::Node(node) if !node.lists_same_peers && node.cluster.or(local.cluster()).is_none() => {
                Some("lists other names in --peers; a new cluster needs the same list on all nodes".into())
            }
            Sighting::Node(_) => None,
            _ if is_elsewhere || has_left => None,
            Sighting::Silent => Some("does not answer".into()),
            Sighting::Unfit(cause) => Some(cause.clone()),
        }
    }
}

impl Sighting {
    pub fn of(local: &LocalNode, expected: &Member, answer: Result<pb::Introduction, Status>) -> Self {
        let said = match answer {
            Ok(said) => said,
            Err(status) => {
                return distrust(&status).map_or(Self::Silent, |cause| Self::Unfit(cause.to_string()));
            }
        };
        if said.versions != Some(wire::VERSIONS) {
            let (theirs, ours) = (said.versions, wire::VERSIONS);
            return Self::Unfit(format!("speaks {theirs:?} and this node {ours:?}; run compatible releases"));
        }
        if said.name != expected.name {
            return Self::Unfit(format!("calls itself {:?}; check the address and its --name", said.name));
        }
        Self::Node(Box::new(Found {
            id: NodeId(said.node),
            cluster: said.cluster.map(ClusterId),
            former_clusters: said.former_clusters.iter().copied().map(ClusterId).collect(),
            lists_same_peers: said.peer_names == local.peers.names(),
            members: said.members.iter().copied().map(NodeId).collect(),
            members_entry: said.members_entry.and_then(|entry| entry.try_into().ok()),
            disk: said.disk.as_ref().and_then(|disk| DiskReport::read(disk, local.id).ok()),
            vitals: Vitals::from(&said),
        }))
    }

    pub fn node(&self) -> Option<&Found> {
        match self {
            Self::Node(node) => Some(node),
            Self::Silent | Self::Unfit(_) => None,
        }
    }
}

impl Found {
    /// Whether both it and this node have a cluster, and they differ.
    pub fn is_foreign(&self, local: &LocalNode) -> bool {
        self.cluster.zip(local.cluster()).is_some_and(|(theirs, ours)| theirs != ours)
    }
}
