//! Founds the cluster when all listed peers are new, and notices a node that is in the wrong one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

use super::links::Links;
use super::local::LocalNode;
use super::rejoin::Rejoiner;
use super::survey::{Sighting, Survey};
use super::{Raft, handover};
use crate::storage::{ClusterId, Member, NodeId};

const SURVEY_PAUSE_WHILE_FORMING: Duration = Duration::from_millis(100);
const SURVEY_PAUSE: Duration = Duration::from_millis(500);

/// The stored membership decides, and these settings would make it look as if it did not.
pub async fn check_size(raft: &Raft, local: &LocalNode) -> anyhow::Result<()> {
    let members = raft.with_raft_state(|state| state.membership_state.effective().nodes().count()).await?;
    match (members, local.peers.iter().count()) {
        (2.., 0) => {
            bail!("this data directory belongs to a cluster of several nodes; list them with --peers")
        }
        (1, 2..) => bail!(
            "this data directory belongs to a single node, which would replicate nothing; leave out --peers, or start the cluster on empty directories"
        ),
        _ => Ok(()),
    }
}

pub struct Former {
    raft: Raft,
    local: Arc<LocalNode>,
    links: Links,
    survey: Survey,
    told_of_wait: bool,
}

impl Former {
    pub fn new(raft: Raft, local: Arc<LocalNode>, links: Links) -> Self {
        Self { raft, local, links, survey: Survey::default(), told_of_wait: false }
    }

    /// Returns only when the node must stop.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut rejoiner = Rejoiner::new(self.raft.clone(), self.local.clone(), self.links.clone());
        loop {
            let forming = self.local.cluster().is_none();
            tokio::time::sleep(if forming { SURVEY_PAUSE_WHILE_FORMING } else { SURVEY_PAUSE }).await;
            self.step().await?;
            rejoiner.step(&self.survey).await;
            self.mind_space().await;
        }
    }

    /// A leader that is short of disk space would keep a majority with room from writing.
    async fn mind_space(&self) {
        let (space, survey) = (&self.local.space, &self.survey);
        let low = survey.iter().filter(|(_, seen)| matches!(seen, Sighting::Node { has_room: false, .. }));
        if space.count_peers(survey.iter().count(), low.count()) && space.is_low() {
            let has_room = |wanted| {
                survey.iter().any(
                    |(_, seen)| matches!(seen, Sighting::Node { id, has_room: true, .. } if *id == wanted),
                )
            };
            handover::hand_over(&self.raft, has_room).await;
        }
    }

    pub async fn step(&mut self) -> anyhow::Result<()> {
        let survey = Survey::take(&self.local, &self.links).await;
        survey.log_changes_since(&self.survey, &self.local);
        self.survey = survey;

        self.check_not_stray()?;
        if self.raft.is_initialized().await? {
            return Ok(());
        }
        if let Some(members) = self.founding_members() {
            let cluster = self.local.bind_to(ClusterId(rand::random())).await?;
            tracing::info!(%cluster, "founding a new cluster");
            self.raft.initialize(members).await?;
        } else if let Some(cluster) = self.survey.iter().find_map(|(_, sighting)| sighting.cluster())
            && !std::mem::replace(&mut self.told_of_wait, true)
        {
            tracing::info!(%cluster, "waiting for the cluster to take this node in, for which it needs a quorum");
        }
        Ok(())
    }

    /// A node on the wrong data directory would otherwise serve that directory's configs.
    fn check_not_stray(&self) -> anyhow::Result<()> {
        let Some(ours) = self.local.cluster() else {
            return Ok(());
        };
        let foreign: Vec<_> =
            self.survey.iter().filter_map(|(_, seen)| seen.foreign_cluster(&self.local)).collect();
        let has_company = self.survey.iter().any(|(_, seen)| seen.cluster() == Some(ours));
        if !has_company && foreign.len() * 2 > self.local.peers.iter().count() {
            bail!(
                "this data directory belongs to cluster {ours}, but most of --peers belong to cluster {}; \
                 correct --peers or --data-dir, or start on an empty directory to join them",
                foreign[0]
            );
        }
        Ok(())
    }

    /// The first name founds the cluster, and only when every peer answers that it is new. So nodes
    /// that lost their data never start a second history behind the back of one that kept it.
    fn founding_members(&self) -> Option<BTreeMap<NodeId, Member>> {
        let local = &self.local;
        if local.peers.iter().next().is_some_and(|(first, _)| first != local.name) {
            return None;
        }
        let others = self.survey.iter().map(|(member, sighting)| match sighting {
            Sighting::Node { id, cluster: None, lists_same_peers: true, .. } => Some((*id, member.clone())),
            _ => None,
        });
        others.chain([Some((local.id, local.as_member()))]).collect()
    }
}
