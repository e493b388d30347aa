//! Gives up leadership when the leader's own disk keeps the cluster from committing.
//!
//! Such a leader goes on sending heartbeats, so no follower campaigns. Yet it can neither count itself towards a
//! quorum, nor apply entries, nor read those that a lagging follower needs.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base::planted::Bug;
use openraft::async_runtime::WatchReceiver;
use openraft::{LogIdOptionExt, RaftMetrics};
use tokio::time::{Instant, sleep, timeout};

use crate::local::node::LocalNode;
use crate::log::writer::LogWriter;
use crate::raft_core::RaftCore;
use crate::types::{LogId, NodeId, Types};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// This is longer than an SDK waits for a write, so the election comes only after writes have begun to fail.
const STALL_MAX: Duration = Duration::from_secs(3);

/// Returns only if Raft stops or a sync fails. This is no part of the reconciler, which waits for the disk.
pub async fn step_down_when_stalled(
    local: Arc<LocalNode>,
    core: RaftCore,
    writer: LogWriter,
) -> anyhow::Result<()> {
    let metrics = core.metrics();
    let committed = || metrics.borrow_watched().local_committed;
    let refuses_writes = || local.disk.is_low() || local.is_diverged();
    let find_successor = || successor(&metrics.borrow_watched(), refuses_writes());
    loop {
        sleep(CHECK_INTERVAL).await;
        if find_successor().is_none() {
            continue;
        }
        // Only a flush that hangs tells a stalled disk from slow followers, or from a long apply.
        let (mut flush, mut stall) = (pin!(writer.flush()), Stall::at(committed()));
        while timeout(CHECK_INTERVAL, &mut flush).await.ok().transpose()?.is_none() {
            if stall.duration(committed(), refuses_writes()) >= STALL_MAX
                && let Some(successor) = find_successor()
                && !Bug::StalledLeaderStays.is_planted()
            {
                tracing::warn!(
                    "giving up leadership, as this node's disk has held up all writes for {STALL_MAX:?}"
                );
                // A transfer stops the heartbeats. So if the successor cannot take over, an election decides.
                core.trigger().transfer_leader(successor).await?;
                stall.since = Instant::now();
            }
        }
    }
}

/// The time for which a flush that hangs has held up writes.
struct Stall {
    committed: Option<LogId>,
    since: Instant,
}

impl Stall {
    fn at(committed: Option<LogId>) -> Self {
        Self { committed, since: Instant::now() }
    }

    fn duration(&mut self, committed: Option<LogId>, refuses_writes: bool) -> Duration {
        // A leader that is short of space still commits removals and the changes of providers.
        if committed != self.committed && !refuses_writes {
            *self = Self::at(committed);
        }
        self.since.elapsed()
    }
}

/// Returns the other voter with the longest log, if this node leads and a stall of its disk would hold up writes
/// that another leader could take. A voter that it cannot reach counts, because the others may reach that one.
fn successor(metrics: &RaftMetrics<Types>, refuses_writes: bool) -> Option<NodeId> {
    let replication = metrics.replication.as_ref()?;
    let matched = |id: &NodeId| *replication.get(id)?;
    let others = || metrics.membership_config.voter_ids().filter(|id| *id != metrics.id);
    let has_work = metrics.last_applied.index() < metrics.last_log_index || refuses_writes;

    // The entries that this node has not synced are in its memory, so a voter that lacks only those is stalled too.
    let synced = matched(&metrics.id);
    let is_stalled = |id| matched(&id) >= synced && matched(&id).index() < metrics.last_log_index;
    let are_all_stalled = synced.is_some() && metrics.membership_config.voter_ids().all(is_stalled);
    let needs_leader = |voters: &BTreeSet<NodeId>| voters.contains(&metrics.id) && voters.len() < 3;
    let is_essential = metrics.membership_config.membership().get_joint_config().iter().any(needs_leader);
    others().max_by_key(matched).filter(|_| has_work && !are_all_stalled && !is_essential)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use openraft::StoredMembership;

    use super::*;
    use crate::types::{LeaderId, Member};

    /// Node 1 leads, and its log ends at index 9. `synced` begins with its own index, and 0 means unknown.
    fn leader(applied: u64, synced: &[u64]) -> RaftMetrics<Types> {
        let (ids, leader) = ((1..=synced.len() as u64).map(NodeId), LeaderId { term: 1, node_id: NodeId(1) });
        let entry = |&index: &u64| (index > 0).then(|| LogId::new(leader, index));
        let members: BTreeMap<_, _> = ids.clone().map(|id| (id, Member::default())).collect();
        RaftMetrics {
            last_log_index: Some(9),
            last_applied: entry(&applied),
            replication: Some(ids.zip(synced.iter().map(entry)).collect()),
            membership_config: StoredMembership::new(None, members.into()).into(),
            ..RaftMetrics::new_initial(NodeId(1))
        }
    }

    #[test]
    fn a_stalled_leader_has_a_successor_only_if_another_node_could_do_better() {
        let has_successor = |applied, synced| successor(&leader(applied, synced), false).is_some();
        assert_eq!(successor(&leader(5, &[5, 9, 2]), false), Some(NodeId(2)));
        assert!(has_successor(5, &[0, 0, 0]), "a new leader cannot read what its followers lack");
        assert!(has_successor(5, &[9, 5, 5]), "nor can one that has synced all");
        assert!(has_successor(5, &[9, 9, 9]), "it cannot apply what is committed");
        assert!(!has_successor(5, &[5, 5, 5]), "all disks are stalled");
        assert!(!has_successor(5, &[5, 7, 5]), "one has stalled a little later");
        assert!(!has_successor(5, &[5, 9]), "the other voter cannot be elected alone");
        assert!(!has_successor(9, &[9, 9, 9]), "nothing waits for the disk");
        assert!(successor(&leader(9, &[9, 9, 9]), true).is_some(), "it is idle because it refuses writes");
    }

    #[tokio::test(start_paused = true)]
    async fn a_commit_ends_a_stall_only_if_the_leader_takes_all_writes() {
        let entry = |index| Some(LogId::new(LeaderId { term: 1, node_id: NodeId(1) }, index));
        let mut stall = Stall::at(entry(1));
        sleep(STALL_MAX).await;
        assert_eq!(stall.duration(entry(1), false), STALL_MAX);
        assert_eq!(stall.duration(entry(2), true), STALL_MAX);
        assert_eq!(stall.duration(entry(3), false), Duration::ZERO);
    }
}
