//! Who leads, as far as this node knows.

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;

use super::Raft;
use crate::storage::{LeaderId, Member, Types};

#[derive(Clone)]
pub struct Leader {
    /// Names one spell of leadership: a node that leads again has a new one.
    pub id: LeaderId,
    pub member: Member,
}

pub fn current(raft: &Raft) -> Option<Leader> {
    leader_in(&raft.server_metrics().borrow_watched())
}

/// Waits until a leader other than `previous` is known.
pub async fn after(raft: &Raft, previous: Option<LeaderId>) -> Leader {
    let mut metrics = raft.server_metrics();
    loop {
        let leader = leader_in(&metrics.borrow_and_update());
        if let Some(leader) = leader.filter(|leader| Some(leader.id) != previous) {
            return leader;
        }
        if metrics.changed().await.is_err() {
            // Raft has stopped, and the node follows.
            return std::future::pending().await;
        }
    }
}

fn leader_in(metrics: &RaftServerMetrics<Types>) -> Option<Leader> {
    let id = metrics.vote.committed.then_some(metrics.vote.leader_id)?;
    Some(Leader { id, member: metrics.membership_config.get_node(&id.node_id)?.clone() })
}
