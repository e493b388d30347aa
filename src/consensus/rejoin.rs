//! The leader takes back a member that has lost its data, under the new id that it drew.
//!
//! Each step is chosen from the stored membership alone, so a later leader carries on from any
//! point. Each is a log entry, which only a quorum of the old members can commit.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, LogIdOptionExt, RaftMetrics};

use super::Raft;
use super::local::LocalNode;
use super::survey::{Sighting, Survey};
use crate::storage::{Member, NodeId, Types};

const STEP_TIMEOUT: Duration = Duration::from_secs(5);

/// A learner this close to the leader's log may vote without holding up commits.
const CAUGHT_UP_ENTRIES: u64 = 1000;

type Step = ChangeMembers<NodeId, Member>;

pub async fn step(raft: &Raft, local: &LocalNode, survey: &Survey) {
    let metrics = raft.metrics().borrow_watched().clone();
    let settled = metrics.membership_config == metrics.committed_membership_config;
    if !metrics.state.is_leader() || !settled {
        return;
    }
    let Some(step) = next_step(&metrics, local, survey) else {
        return;
    };
    let description = step.to_string();
    match tokio::time::timeout(STEP_TIMEOUT, raft.change_membership(step, false)).await {
        Ok(Ok(_)) => tracing::info!("changed the membership for a node that lost its data: {description}"),
        Ok(Err(error)) => tracing::debug!("cannot change the membership: {error}"),
        Err(_) => tracing::warn!("no quorum confirmed a change of membership: {description}"),
    }
}

fn next_step(metrics: &RaftMetrics<Types>, local: &LocalNode, survey: &Survey) -> Option<Step> {
    let membership = metrics.membership_config.membership();
    if membership.get_joint_config().len() > 1 {
        // An empty change completes one that was left half made.
        return Some(Step::AddVoterIds(BTreeSet::new()));
    }
    let voters: BTreeSet<NodeId> = membership.voter_ids().collect();

    survey.iter().find_map(|(listed, sighting)| {
        let &Sighting::Node { id: new, .. } = sighting else {
            return None;
        };
        if voters.contains(&new) || sighting.foreign_cluster(local).is_some() {
            return None;
        }
        let namesakes = membership.nodes().filter(|(id, member)| member.name == listed.name && **id != new);
        let (old, abandoned): (BTreeSet<_>, BTreeSet<_>) =
            namesakes.map(|(id, _)| *id).partition(|id| voters.contains(id));
        if old.is_empty() {
            None
        } else if !abandoned.is_empty() {
            Some(Step::RemoveNodes(abandoned))
        } else if membership.get_node(&new).is_none() {
            Some(Step::AddNodes([(new, listed.clone())].into()))
        } else {
            let next_voters = voters.difference(&old).copied().chain([new]);
            has_caught_up(metrics, new).then(|| Step::ReplaceAllVoters(next_voters.collect()))
        }
    })
}

fn has_caught_up(metrics: &RaftMetrics<Types>, learner: NodeId) -> bool {
    let matched = metrics.replication.as_ref().and_then(|all| *all.get(&learner)?);
    matched >= *metrics.membership_config.log_id()
        && matched.next_index() + CAUGHT_UP_ENTRIES >= metrics.last_applied.next_index()
}
