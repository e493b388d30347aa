//! The leader takes back a member that has lost its data, under the new id that it drew, if
//! it answers at the member's recorded address.
//!
//! Each step is chosen from the stored membership alone, so a later leader carries on from any
//! point. Each is a log entry, which only a quorum of the old members can commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, LogIdOptionExt, RaftMetrics};

use super::Raft;
use super::links::Links;
use super::local::LocalNode;
use super::survey::{Sighting, Survey};
use crate::storage::{Member, NodeId, Types};

const STEP_TIMEOUT: Duration = Duration::from_secs(5);

/// A learner this close to the leader's log may vote without holding up commits.
const CAUGHT_UP_ENTRIES: u64 = 1000;

type Step = ChangeMembers<NodeId, Member>;

pub struct Rejoiner {
    raft: Raft,
    local: Arc<LocalNode>,
    links: Links,
    told_of_twin: Option<NodeId>,
}

impl Rejoiner {
    pub fn new(raft: Raft, local: Arc<LocalNode>, links: Links) -> Self {
        Self { raft, local, links, told_of_twin: None }
    }

    pub async fn step(&mut self, survey: &Survey) {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let settled = metrics.membership_config == metrics.committed_membership_config;
        if !metrics.state.is_leader() || !settled {
            return;
        }
        let Some(step) = self.next_step(&metrics, survey).await else {
            return;
        };
        let description = step.to_string();
        match tokio::time::timeout(STEP_TIMEOUT, self.raft.change_membership(step, false)).await {
            Ok(Ok(_)) => tracing::info!("changed the membership: {description}"),
            Ok(Err(error)) => tracing::debug!("cannot change the membership: {error}"),
            Err(_) => tracing::warn!("no quorum confirmed a change of membership: {description}"),
        }
    }

    async fn next_step(&mut self, metrics: &RaftMetrics<Types>, survey: &Survey) -> Option<Step> {
        let membership = metrics.membership_config.membership();
        if membership.get_joint_config().len() > 1 {
            // An empty change completes one that was left half made.
            return Some(Step::AddVoterIds(BTreeSet::new()));
        }
        let voters: BTreeMap<_, _> =
            membership.voter_ids().filter_map(|id| Some((id, membership.get_node(&id)?))).collect();
        for (found, listed) in self.nodes_found(survey) {
            let Some((&member, recorded)) = voters.iter().find(|(_, voter)| voter.name == listed.name) else {
                continue;
            };
            if found == member {
                // A member may move, and only its recorded address can vouch for its successor.
                if listed.address != recorded.address {
                    return Some(Step::SetNodes([(member, listed)].into()));
                }
            } else if !self.links.hello(&recorded.address).await.is_ok_and(|there| there.node == found.0) {
                self.tell_of_twin(found, &listed, recorded);
            } else if let Some(step) = replacing(metrics, member, found, &listed) {
                return Some(step);
            }
        }
        None
    }

    /// Who is at each entry of `--peers`, this node included, unless it belongs to another cluster.
    fn nodes_found(&self, survey: &Survey) -> Vec<(NodeId, Member)> {
        let others = survey.iter().filter_map(|(listed, sighting)| match sighting {
            Sighting::Node { id, .. } if sighting.foreign_cluster(&self.local).is_none() => {
                Some((*id, listed.clone()))
            }
            _ => None,
        });
        others.chain([(self.local.id, self.local.as_member())]).collect()
    }

    fn tell_of_twin(&mut self, twin: NodeId, Member { name, address }: &Member, recorded: &Member) {
        if self.told_of_twin.replace(twin) != Some(twin) {
            tracing::warn!(
                "a second {name} answers at {address}, but not at the member's address, {}; correct --peers, or start it there to replace the member",
                recorded.address
            );
        }
    }
}

/// The next step towards `new` voting in place of `old`, unless it has yet to catch up.
fn replacing(metrics: &RaftMetrics<Types>, old: NodeId, new: NodeId, listed: &Member) -> Option<Step> {
    let membership = metrics.membership_config.membership();
    let namesakes = membership.nodes().filter(|(_, member)| member.name == listed.name);
    let abandoned: BTreeSet<_> = namesakes.map(|(id, _)| *id).filter(|id| ![old, new].contains(id)).collect();
    if !abandoned.is_empty() {
        Some(Step::RemoveNodes(abandoned))
    } else if membership.get_node(&new).is_none() {
        Some(Step::AddNodes([(new, listed.clone())].into()))
    } else {
        let voters = membership.voter_ids().filter(|id| *id != old).chain([new]);
        has_caught_up(metrics, new).then(|| Step::ReplaceAllVoters(voters.collect()))
    }
}

fn has_caught_up(metrics: &RaftMetrics<Types>, learner: NodeId) -> bool {
    let matched = metrics.replication.as_ref().and_then(|all| *all.get(&learner)?);
    matched >= *metrics.membership_config.log_id()
        && matched.next_index() + CAUGHT_UP_ENTRIES >= metrics.last_applied.next_index()
}
