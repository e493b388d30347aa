//! Gives up leadership when the leader's own disk keeps the cluster from committing.
//!
//! Such a leader goes on sending heartbeats, so no follower campaigns. Yet it can neither count itself towards a
//! quorum, nor read the entries that a lagging follower needs.

use std::collections::BTreeSet;
use std::time::Duration;

use base::planted::Bug;
use openraft::async_runtime::WatchReceiver;
use openraft::{LogIdOptionExt, RaftMetrics};
use tokio::time::{Instant, sleep};

use crate::raft_core::RaftCore;
use crate::types::{LogId, NodeId, Types};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// This is longer than an SDK waits for a write, so the election comes only after writes have begun to fail.
const STALL_MAX: Duration = Duration::from_secs(3);

/// How far a leader has come whose last entry is neither committed nor on its own disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stall {
    committed: Option<LogId>,
    synced: Option<LogId>,
}

impl Stall {
    fn of(metrics: &RaftMetrics<Types>) -> Option<Self> {
        let (committed, synced) = (metrics.local_committed, *metrics.replication.as_ref()?.get(&metrics.id)?);
        (committed.max(synced).index() < metrics.last_log_index).then_some(Self { committed, synced })
    }

    /// Returns the other voter with the longest log, unless no one could do better. That is so if the others are
    /// too few for a quorum, or have all stopped at the same entry as the leader and so are stalled too.
    ///
    /// A voter that the leader cannot reach counts, because the others may reach it.
    fn successor(self, metrics: &RaftMetrics<Types>) -> Option<NodeId> {
        let matched = |id: &NodeId| *metrics.replication.as_ref()?.get(id)?;
        let others = || metrics.membership_config.voter_ids().filter(|id| *id != metrics.id);
        let are_all_stalled = self.synced.is_some() && others().all(|id| matched(&id) == self.synced);
        let needs_leader = |voters: &BTreeSet<NodeId>| voters.contains(&metrics.id) && voters.len() < 3;
        let is_essential = metrics.membership_config.membership().get_joint_config().iter().any(needs_leader);
        others().max_by_key(matched).filter(|_| !are_all_stalled && !is_essential)
    }
}

/// Returns only if Raft stops. This must never wait for the disk, and so is no part of the reconciler.
pub async fn step_down_when_stalled(core: RaftCore) -> anyhow::Result<()> {
    let (mut last, mut since) = (None, Instant::now());
    loop {
        sleep(CHECK_INTERVAL).await;
        let metrics = core.metrics().borrow_watched().clone();
        let stall = Stall::of(&metrics);
        if stall != last {
            (last, since) = (stall, Instant::now());
        } else if since.elapsed() >= STALL_MAX
            && let Some(successor) = stall.and_then(|stall| stall.successor(&metrics))
            && !Bug::StalledLeaderStays.is_planted()
        {
            tracing::warn!(
                "giving up leadership, as this node's disk has held up all writes for {STALL_MAX:?}"
            );
            // A transfer stops the heartbeats. So if the successor cannot take over, an election decides.
            core.trigger().transfer_leader(successor).await?;
            since = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use openraft::StoredMembership;

    use super::*;
    use crate::types::{LeaderId, Member};

    /// Node 1 leads, and its log ends at index 9. `synced` begins with its own index, and 0 means unknown.
    fn successor<const VOTERS: usize>(committed: u64, synced: [u64; VOTERS]) -> Option<u64> {
        let ids: [_; VOTERS] = std::array::from_fn(|index| NodeId(index as u64 + 1));
        let leader = LeaderId { term: 1, node_id: NodeId(1) };
        let entry = |index| (index > 0).then(|| LogId::new(leader, index));
        let members = BTreeMap::from(ids.map(|id| (id, Member::default())));
        let metrics = RaftMetrics {
            last_log_index: Some(9),
            local_committed: entry(committed),
            replication: Some(ids.into_iter().zip(synced.map(entry)).collect()),
            membership_config: StoredMembership::new(None, members.into()).into(),
            ..RaftMetrics::new_initial(NodeId(1))
        };
        Some(Stall::of(&metrics)?.successor(&metrics)?.0)
    }

    #[test]
    fn a_leader_steps_down_only_if_its_own_disk_may_be_what_holds_up_commits() {
        assert_eq!(successor(5, [5, 9, 2]), Some(2));
        assert!(successor(5, [0, 0, 0]).is_some(), "a new leader cannot read what its followers lack");
        assert_eq!(successor(5, [5, 5, 5]), None, "all disks are stalled");
        assert_eq!(successor(5, [5, 9]), None, "the other voter cannot be elected alone");
        assert_eq!(successor(9, [5, 9, 9]), None, "the followers commit without the leader");
        assert_eq!(successor(5, [9, 5, 5]), None, "the followers hold up the commit");
    }
}
