//! Founds the cluster when all listed peers are new, and notices a node that does not belong.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use super::Consensus;
use super::survey::Survey;
use crate::domain::CommandVersion;
use crate::storage::{ClusterId, Member, NodeId, Ousting};

impl Consensus {
    /// The stored membership decides, and these settings would make it look as if it did not.
    pub(super) async fn check_size(&self) -> anyhow::Result<()> {
        let members =
            self.raft.with_raft_state(|state| state.membership_state.effective().nodes().count()).await?;
        match (members, self.local.peers.iter().count()) {
            (2.., 0) => {
                bail!("this data directory belongs to a cluster of several nodes; list them with --peers")
            }
            (1, 2..) => tracing::warn!(
                "this node is its cluster's only member, so nothing is replicated; take the others in with: raftconf cluster add"
            ),
            _ => {}
        }
        Ok(())
    }

    /// Fails if the node must stop, as it would otherwise serve another cluster's configs.
    pub(super) async fn check_belonging(&self, survey: &Survey) -> anyhow::Result<()> {
        let (local, Some(ours)) = (&self.local, self.local.cluster()) else {
            return Ok(());
        };
        let nodes = || survey.nodes().map(|(_, node)| node);
        // A node that was removed while it was down may be recovered, and must not take the cluster with it.
        let mut fellows = nodes().filter(|node| self.membership().get_node(&node.id).is_some());
        if let Some(successor) =
            fellows.find(|node| node.former_clusters.contains(&ours)).and_then(|node| node.cluster)
        {
            local.oust(Ousting::SupersededBy(successor)).await?;
        }

        let company = || nodes().filter(|node| node.cluster == Some(ours));
        let removal = company()
            .filter(|node| !node.members.contains(&local.id))
            .filter_map(|node| node.members_entry)
            .max();
        if let Some(entry) = removal.filter(|_| self.is_member() && removal > *self.membership().log_id()) {
            local.oust(Ousting::RemovedAt(entry)).await?;
        }

        let foreign = survey.nodes().filter(|(place, node)| place.is_listed && node.is_foreign(local));
        let foreign: Vec<_> = foreign
            .filter_map(|(_, node)| node.cluster)
            .filter(|id| !local.former_clusters.contains(id))
            .collect();
        // For a member that is where its cluster knows it, `--peers` is merely out of date.
        let is_in_place = self.membership().get_node(&local.id) == Some(&local.as_member());
        ensure!(
            (is_in_place && company().next().is_some()) || foreign.len() * 2 <= local.peers.iter().count(),
            "this data directory belongs to cluster {ours}, but most of --peers belong to cluster {}; \
             correct --peers or --data-dir, or, if they hold the data that you want, start on an empty directory",
            foreign[0]
        );
        Ok(())
    }

    /// For a node that has no log. If it founds the cluster, it returns what all founders know.
    pub(super) async fn found_if_first(&self, survey: &Survey) -> anyhow::Result<Option<CommandVersion>> {
        let Some(members) = self.founding_members(survey) else {
            return Ok(None);
        };
        let cluster = self.local.bind_to(ClusterId(rand::random())).await?;
        tracing::info!(%cluster, "founding a new cluster");
        self.raft.initialize(members).await?;
        Ok(survey.nodes().map(|(_, node)| node.vitals.commands).chain([self.local.commands]).min())
    }

    /// The first name founds the cluster, and only when every peer answers that it is new and no cluster
    /// calls. So nodes that lost their data start no second history behind the back of one that kept it.
    fn founding_members(&self, survey: &Survey) -> Option<BTreeMap<NodeId, Member>> {
        let local = &self.local;
        let first = local.peers.iter().next();
        if first.is_some_and(|(first, _)| first != local.name || !self.greetings.is_quiet()) {
            return None;
        }
        let others = survey.places().map(|place| {
            let node =
                place.sighting.node().filter(|node| node.cluster.is_none() && node.lists_same_peers)?;
            Some((node.id, place.member.clone()))
        });
        others.chain([Some((local.id, local.as_member()))]).collect()
    }
}
