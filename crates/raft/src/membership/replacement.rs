//! Replaces a member that has lost its data with the new node that answers at its recorded address.
//!
//! The leader adds the new node as a learner, and swaps it for the old id once it has caught up. Each step
//! is chosen from the stored membership alone, so a later leader carries on from any point. Each is a log
//! entry, which only a quorum of the old members can commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use base::failpoint::Failpoint;
use itertools::Itertools;
use openraft::async_runtime::WatchReceiver;
use openraft::{LogIdOptionExt, RaftMetrics};

use crate::local::node::LocalNode;
use crate::membership::plan::{CAUGHT_UP_ENTRIES, MembershipChange};
use crate::membership::probe::ProbeRound;
use crate::membership::step::change_membership;
use crate::raft_core::RaftCore;
use crate::types::{Member, Membership, NodeId, StoredMembership, Types};

const STEP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct MemberReplacer {
    local: Arc<LocalNode>,
    core: RaftCore,
    warned_about: Option<NodeId>,
}

impl MemberReplacer {
    pub fn new(local: Arc<LocalNode>, core: RaftCore) -> Self {
        Self { local, core, warned_about: None }
    }

    pub async fn step(&mut self, round: &ProbeRound) {
        let metrics = self.core.metrics().borrow_watched().clone();
        let settled = metrics.membership_config == metrics.committed_membership_config;
        if !metrics.state.is_leader() || !settled {
            return;
        }
        let Some(step) = self.next_step(&metrics, round) else {
            return;
        };
        make_step(&self.core, step, &metrics.membership_config).await;
    }

    fn next_step(&mut self, metrics: &RaftMetrics<Types>, round: &ProbeRound) -> Option<MembershipChange> {
        let (local, membership) = (self.local.clone(), metrics.membership_config.membership());
        if membership.get_joint_config().len() > 1 {
            local.env.failpoint(Failpoint::JointConfigLeft);
            // An empty change completes a joint configuration that an earlier leader left.
            return Some(MembershipChange::AddVoterIds(BTreeSet::new()));
        }
        let own = local.as_member();
        if !own.address.is_empty() && membership.get_node(&local.id).is_some_and(|recorded| *recorded != own)
        {
            return Some(MembershipChange::SetNodes([(local.id, own)].into()));
        }

        let (is_voter, in_use) = (
            |id: NodeId| membership.voter_ids().any(|voter| voter == id),
            local.state.cluster_state().version,
        );
        for (target, peer) in round.peers().filter(|(_, peer)| !peer.is_foreign) {
            let Member { name, address } = &target.member;
            let same_name = membership.nodes().filter(|(_, member)| member.name == *name);
            let Some((&member, recorded)) = same_name.max_by_key(|(id, _)| is_voter(**id)) else {
                continue;
            };
            if peer.id == member {
                // A member may move, and only a node at its recorded address may replace it.
                if target.is_listed && target.member != *recorded {
                    return Some(MembershipChange::SetNodes([(member, target.member.clone())].into()));
                }
            } else if !round.peers().any(|(there, node)| there.member == *recorded && node.id == peer.id) {
                self.refuse(peer.id, format_args!(
                    "a second {name} answers at {address}, but not at the member's address, {}; correct --peers, or start it there to replace the member",
                    recorded.address
                ));
            } else if peer.status.max_version < in_use {
                self.refuse(
                    peer.id,
                    format_args!(
                        "the new {name} does not know command version {in_use}; run a newer release there"
                    ),
                );
            } else if !is_voter(member) {
                let new = MembershipChange::AddNodes([(peer.id, target.member.clone())].into());
                return Some(MembershipChange::Batch(vec![
                    MembershipChange::RemoveNodes([member].into()),
                    new,
                ]));
            } else if let Some(step) = replacement_step(metrics, member, peer.id, &target.member) {
                return Some(step);
            }
        }
        None
    }

    /// It warns only once about a node, as each round finds it again.
    fn refuse(&mut self, about: NodeId, message: std::fmt::Arguments) {
        if self.warned_about.replace(about) != Some(about) {
            tracing::warn!("{message}");
        }
        self.local.env.failpoint(Failpoint::ReplacementRefused);
    }
}

pub(crate) async fn make_step(core: &RaftCore, step: MembershipChange, planned_on: &StoredMembership) {
    let description = describe(&step, planned_on.membership());
    match tokio::time::timeout(STEP_TIMEOUT, change_membership(core, step, planned_on)).await {
        Ok(Ok(())) => tracing::info!("changed the membership: {description}"),
        Ok(Err(error)) => tracing::debug!("cannot change the membership: {error}"),
        Err(_) => tracing::warn!("no quorum confirmed a change of membership: {description}"),
    }
}

fn describe(step: &MembershipChange, before: &Membership) -> String {
    let list_nodes = |nodes: &BTreeMap<NodeId, Member>| {
        nodes.values().map(|Member { name, address }| format!("{name} at {address}")).join(", ")
    };
    let name = |id: &NodeId| before.get_node(id).map(|member| member.name.clone());
    match step {
        MembershipChange::SetNodes(moved) => format!("record {}", list_nodes(moved)),
        MembershipChange::AddNodes(new) => format!("copy the data to the new {}", list_nodes(new)),
        MembershipChange::RemoveNodes(old) => {
            format!("drop an earlier {}", old.iter().filter_map(name).join(", "))
        }
        MembershipChange::ReplaceAllVoters(voters) => {
            let new = voters.iter().filter(|id| before.voter_ids().all(|voter| voter != **id));
            format!("give the new {} the vote of the old", new.filter_map(name).join(", "))
        }
        MembershipChange::Batch(steps) => steps.iter().map(|step| describe(step, before)).join(", and "),
        _ => "finish a change that was left half made".into(),
    }
}

/// Returns the next step in replacing the voter `old` with `new`, or `None` while `new` is catching up.
fn replacement_step(
    metrics: &RaftMetrics<Types>,
    old: NodeId,
    new: NodeId,
    listed: &Member,
) -> Option<MembershipChange> {
    let membership = metrics.membership_config.membership();
    let same_name = membership.nodes().filter(|(_, member)| member.name == listed.name);
    let abandoned: BTreeSet<_> = same_name.map(|(id, _)| *id).filter(|id| ![old, new].contains(id)).collect();
    if !abandoned.is_empty() {
        Some(MembershipChange::RemoveNodes(abandoned))
    } else if membership.get_node(&new).is_none() {
        Some(MembershipChange::AddNodes([(new, listed.clone())].into()))
    } else {
        let voters = membership.voter_ids().filter(|id| *id != old).chain([new]);
        has_caught_up(metrics, new).then(|| MembershipChange::ReplaceAllVoters(voters.collect()))
    }
}

fn has_caught_up(metrics: &RaftMetrics<Types>, learner: NodeId) -> bool {
    let matched = metrics.replication.as_ref().and_then(|all| *all.get(&learner)?);
    matched >= *metrics.membership_config.log_id()
        && matched.next_index() + CAUGHT_UP_ENTRIES >= metrics.last_applied.next_index()
}
