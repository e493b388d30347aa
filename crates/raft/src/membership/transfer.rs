//! Transfers leadership to a chosen node, so that the cluster waits for no election timeout.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics, TokioInstant};

use crate::raft_core::{RaftCore, leader_after};
use crate::types::{NodeId, Types};

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(2);

/// A follower whose last heartbeat reply is older than this may be down.
const HEARTBEAT_AGE_MAX: Duration = Duration::from_millis(500);

/// Does nothing unless this node leads and finds a successor within `wait_max`. Returns whether the successor
/// has become the leader.
pub async fn transfer_leadership(
    core: &RaftCore,
    wait_max: Duration,
    is_fit: impl Fn(NodeId) -> bool + Sync,
) -> bool {
    let has_successor = |metrics: &RaftMetrics<Types>| successor(metrics, &is_fit).is_some();
    let mut metrics = core.metrics().borrow_watched().clone();
    if !has_successor(&metrics) && !wait_max.is_zero() {
        metrics = core.wait(Some(wait_max)).metrics(has_successor, "a successor").await.unwrap_or(metrics);
    }
    let Some(successor) = successor(&metrics, &is_fit) else {
        return false;
    };
    if core.trigger().transfer_leader(successor).await.is_err() {
        return false;
    }
    let next = tokio::time::timeout(TRANSFER_TIMEOUT, leader_after(core, Some(metrics.vote.leader_id))).await;
    let chosen = next.ok().filter(|leader| leader.id.node_id == successor);
    match &chosen {
        Some(leader) => tracing::info!("transferred leadership to {}", leader.member.name),
        None => tracing::warn!("the chosen node did not take over leadership, so an election decides"),
    }
    chosen.is_some()
}

/// Returns the live voter with the longest log, if this node leads. A transfer cannot be cancelled, so a node
/// that lacks committed entries, and so cannot win, is never chosen.
fn successor(metrics: &RaftMetrics<Types>, is_fit: impl Fn(NodeId) -> bool) -> Option<NodeId> {
    let log_end = |id: &NodeId| *metrics.replication.as_ref()?.get(id)?;
    let able = live_voters(metrics).filter(|(id, _)| is_fit(*id) && log_end(id) >= metrics.local_committed);
    able.max_by_key(|(id, last_ack)| (log_end(id), *last_ack)).map(|(id, _)| id)
}

/// Returns the other voters that answer this node's heartbeats, and the time of the last that each has answered.
fn live_voters(metrics: &RaftMetrics<Types>) -> impl Iterator<Item = (NodeId, TokioInstant)> {
    let others = metrics.membership_config.voter_ids().filter(|id| *id != metrics.id);
    others.filter_map(|id| {
        let last_ack = (*metrics.heartbeat.as_ref()?.get(&id)?)?.into_inner();
        (last_ack.elapsed() < HEARTBEAT_AGE_MAX).then_some((id, last_ack))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use openraft::StoredMembership;

    use super::*;
    use crate::types::{LeaderId, LogId, Member};

    #[tokio::test(start_paused = true)]
    async fn a_node_that_lacks_committed_entries_is_no_successor() {
        let [leader, current, lagging] = [1, 2, 3].map(NodeId);
        let entry = |index| Some(LogId::new(LeaderId { term: 1, node_id: leader }, index));
        let members = BTreeMap::from([leader, current, lagging].map(|id| (id, Member::default())));
        let metrics = RaftMetrics {
            local_committed: entry(9),
            replication: Some([(current, entry(9)), (lagging, entry(8))].into()),
            heartbeat: Some([current, lagging].map(|id| (id, Some(TokioInstant::now().into()))).into()),
            membership_config: StoredMembership::new(None, members.into()).into(),
            ..RaftMetrics::new_initial(leader)
        };
        assert_eq!(successor(&metrics, |_| true), Some(current));
        assert_eq!(successor(&metrics, |id| id != current), None);
    }
}
