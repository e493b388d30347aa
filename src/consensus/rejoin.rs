//! The leader takes back a member that has lost its data, under the new id that it drew, if
//! it answers at the member's recorded address.
//!
//! Each step is chosen from the stored membership alone, so a later leader carries on from any
//! point. Each is a log entry, which only a quorum of the old members can commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, LogIdOptionExt, RaftMetrics};

use super::members::change_membership;
use super::plan::CAUGHT_UP_ENTRIES;
use super::survey::Survey;
use super::{Consensus, Raft};
use crate::storage::{Member, Membership, NodeId, StoredMembership, Types};

const STEP_TIMEOUT: Duration = Duration::from_secs(5);

pub type Step = ChangeMembers<NodeId, Member>;

pub struct Rejoiner {
    consensus: Arc<Consensus>,
    told_of: Option<NodeId>,
}

impl Rejoiner {
    pub fn new(consensus: Arc<Consensus>) -> Self {
        Self { consensus, told_of: None }
    }

    pub async fn step(&mut self, survey: &Survey) {
        let metrics = self.consensus.raft.metrics().borrow_watched().clone();
        let settled = metrics.membership_config == metrics.committed_membership_config;
        if !metrics.state.is_leader() || !settled {
            return;
        }
        let Some(step) = self.next_step(&metrics, survey) else {
            return;
        };
        carry_out(&self.consensus.raft, step, &metrics.membership_config).await;
    }

    fn next_step(&mut self, metrics: &RaftMetrics<Types>, survey: &Survey) -> Option<Step> {
        let (local, membership) = (self.consensus.local.clone(), metrics.membership_config.membership());
        if membership.get_joint_config().len() > 1 {
            // An empty change completes one that was left half made.
            return Some(Step::AddVoterIds(BTreeSet::new()));
        }
        let own = local.as_member();
        if !own.address.is_empty() && membership.get_node(&local.id).is_some_and(|recorded| *recorded != own)
        {
            return Some(Step::SetNodes([(local.id, own)].into()));
        }

        let (votes, in_use) = (
            |id: NodeId| membership.voter_ids().any(|voter| voter == id),
            local.progress.standing().commands,
        );
        for (place, found) in survey.nodes().filter(|(_, found)| !found.is_foreign(&local)) {
            let Member { name, address } = &place.member;
            let namesakes = membership.nodes().filter(|(_, member)| member.name == *name);
            let Some((&member, recorded)) = namesakes.max_by_key(|(id, _)| votes(**id)) else {
                continue;
            };
            if found.id == member {
                // A member may move, and only its recorded address can vouch for its successor.
                if place.is_listed && place.member != *recorded {
                    return Some(Step::SetNodes([(member, place.member.clone())].into()));
                }
            } else if !survey.nodes().any(|(there, node)| there.member == *recorded && node.id == found.id) {
                self.warn_once(found.id, format_args!(
                    "a second {name} answers at {address}, but not at the member's address, {}; correct --peers, or start it there to replace the member",
                    recorded.address
                ));
            } else if found.vitals.commands < in_use {
                self.warn_once(
                    found.id,
                    format_args!(
                        "the new {name} does not know command version {in_use}; run a newer release there"
                    ),
                );
            } else if !votes(member) {
                let new = Step::AddNodes([(found.id, place.member.clone())].into());
                return Some(Step::Batch(vec![Step::RemoveNodes([member].into()), new]));
            } else if let Some(step) = replacing(metrics, member, found.id, &place.member) {
                return Some(step);
            }
        }
        None
    }

    fn warn_once(&mut self, about: NodeId, words: std::fmt::Arguments) {
        if self.told_of.replace(about) != Some(about) {
            tracing::warn!("{words}");
        }
    }
}

/// Leadership may have left and come back since the step was chosen, with other members.
pub(super) async fn carry_out(raft: &Raft, step: Step, planned_on: &StoredMembership) {
    let description = describe(&step, planned_on.membership());
    match tokio::time::timeout(STEP_TIMEOUT, change_membership(raft, step, planned_on)).await {
        Ok(Ok(())) => tracing::info!("changed the membership: {description}"),
        Ok(Err(error)) => tracing::debug!("cannot change the membership: {error}"),
        Err(_) => tracing::warn!("no quorum confirmed a change of membership: {description}"),
    }
}

fn describe(step: &Step, before: &Membership) -> String {
    let places = |nodes: &BTreeMap<NodeId, Member>| {
        nodes.values().map(|Member { name, address }| format!("{name} at {address}")).join(", ")
    };
    let name = |id: &NodeId| before.get_node(id).map(|member| member.name.clone());
    match step {
        Step::SetNodes(moved) => format!("record {}", places(moved)),
        Step::AddNodes(new) => format!("copy the data to the new {}", places(new)),
        Step::RemoveNodes(old) => format!("drop an earlier {}", old.iter().filter_map(name).join(", ")),
        Step::ReplaceAllVoters(voters) => {
            let new = voters.iter().filter(|id| before.voter_ids().all(|voter| voter != **id));
            format!("give the new {} the vote of the old", new.filter_map(name).join(", "))
        }
        Step::Batch(steps) => steps.iter().map(|step| describe(step, before)).join(", and "),
        _ => "finish a change that was left half made".into(),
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
