//! Finds the entry that a read must wait for: the leader's last committed one, at a time when a quorum
//! has voted for no later leader.
//!
//! The leader normally confirms that with a round of heartbeats. But a follower sends its own vote with the
//! request, and among three voters the follower and the leader are already a quorum.

use std::time::Duration;

use base::planted::Bug;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics, ReadPolicy};
use tonic::Status;

use crate::raft_core::{HEARTBEAT_MS, Leader, RaftCore, stopped};
use crate::transport::leader_client::LeaderClient;
use crate::transport::wire::{pb, required};
use crate::types::{LogId, Membership, NodeId, Types, Vote};

const FIRST_COMMIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A follower sends its vote only if the leader has reached it this recently. This is not needed for safety:
/// a pair that cannot replicate is just not a working quorum.
const HEARTBEAT_AGE_MAX: Duration = Duration::from_millis(2 * HEARTBEAT_MS);

/// A follower, and the vote that it held after its reads had arrived.
struct FollowerAck {
    node: NodeId,
    vote: Vote,
}

/// Returns a read index that covers every write that was acknowledged before the call.
pub async fn find(core: &RaftCore, client: &LeaderClient, leader: &Leader) -> Result<LogId, Status> {
    if leader.id.node_id == *core.node_id() {
        return by_heartbeats(core).await;
    }
    // Read the vote from Raft's state, because the metrics may lag behind a vote that has been granted.
    let own_vote = core.with_raft_state(|state| {
        state
            .vote_last_modified()
            .filter(|modified| modified.elapsed() < HEARTBEAT_AGE_MAX)
            .map(|_| *state.vote_ref())
    });
    let vote = own_vote.await.map_err(stopped)?.map(Into::into);
    client.read_index(leader, pb::ReadIndexRequest { caller: core.node_id().0, vote }).await
}

/// The leader's side of [`find`].
pub async fn answer(core: &RaftCore, request: pb::ReadIndexRequest) -> Result<LogId, Status> {
    if request.vote.is_some() {
        let ack = FollowerAck { node: NodeId(request.caller), vote: required(request.vote)? };
        let confirmed = core.with_raft_state(move |state| {
            let leading_with = state.server_state.is_leader().then(|| *state.vote_ref());
            let members = state.membership_state.effective().membership();
            ack.confirm(leading_with?, members, *state.local_committed()?)
        });
        if let Some(read_index) = confirmed.await.map_err(stopped)? {
            return Ok(read_index);
        }
    }
    by_heartbeats(core).await
}

impl FollowerAck {
    fn confirm(&self, leaders_vote: Vote, members: &Membership, committed: LogId) -> Option<LogId> {
        let leader = leaders_vote.leader_id;
        let still_leads = self.vote == leaders_vote && are_quorum(members, [leader.node_id, self.node]);
        // Until a leader has committed an entry of its own, it does not know what earlier leaders committed.
        (still_leads && committed.leader_id == leader).then_some(committed)
    }
}

/// Whether the two nodes are a quorum. A joint configuration needs a majority of both sets of voters.
fn are_quorum(members: &Membership, pair: [NodeId; 2]) -> bool {
    let mut voter_sets = members.get_joint_config().iter();
    voter_sets.all(|voters| voters.iter().filter(|voter| pair.contains(voter)).count() * 2 > voters.len())
}

async fn by_heartbeats(core: &RaftCore) -> Result<LogId, Status> {
    if Bug::UnconfirmedLeader.is_planted() {
        return core.metrics().borrow_watched().local_committed.ok_or_else(|| unavailable("no commit"));
    }
    let linearizer = core.get_read_linearizer(ReadPolicy::ReadIndex).await;
    let read_index = *linearizer.map_err(unavailable)?.read_log_id().log_id();

    // Wait for the leader's first commit. If a quorum answers heartbeats but accepts no entries, no node can
    // reach the read index.
    let has_committed = |metrics: &RaftMetrics<Types>| {
        metrics.local_committed.is_some_and(|last| last.leader_id >= read_index.leader_id)
    };
    if !has_committed(&core.metrics().borrow_watched()) {
        let wait = core.wait(Some(FIRST_COMMIT_TIMEOUT));
        wait.metrics(has_committed, "a first commit").await.map_err(unavailable)?;
    }
    Ok(read_index)
}

fn unavailable(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::LeaderId;

    fn members(voter_sets: &[&[u64]]) -> Membership {
        let voters = voter_sets.iter().map(|set| set.iter().copied().map(NodeId).collect()).collect();
        Membership::new_with_defaults(voters, (1..=5).map(NodeId))
    }

    #[test]
    fn a_follower_ack_confirms_only_its_own_leader_after_that_leaders_first_commit() {
        let (leaders_vote, three) = (Vote::new_committed(5, NodeId(1)), members(&[&[1, 2, 3]]));
        let entry = |term| LogId::new(LeaderId { term, node_id: NodeId(1) }, 9);
        let confirm = |vote, members: &Membership, committed| {
            FollowerAck { node: NodeId(2), vote }.confirm(leaders_vote, members, committed)
        };
        assert_eq!(confirm(leaders_vote, &three, entry(5)), Some(entry(5)));
        assert_eq!(confirm(leaders_vote, &three, entry(4)), None);
        assert_eq!(confirm(leaders_vote, &members(&[&[1, 2, 3, 4, 5]]), entry(5)), None);
        for other in [Vote::new(6, NodeId(3)), Vote::new(5, NodeId(3)), Vote::new_committed(4, NodeId(1))] {
            assert_eq!(confirm(other, &three, entry(5)), None, "{other}");
        }
    }

    #[test]
    fn two_nodes_are_a_quorum_only_as_a_majority_of_every_set_of_voters() {
        let with = |other, sets: &[&[u64]]| are_quorum(&members(sets), [1, other].map(NodeId));
        assert!(with(2, &[&[1, 2, 3]]) && with(2, &[&[1, 2, 3], &[1, 2, 4]]));
        assert!(!with(1, &[&[1, 2, 3]]), "one node counts once");
        assert!(!with(4, &[&[1, 2, 3]]), "a learner does not count");
        assert!(!with(2, &[&[2, 3, 4]]), "nor does a leader that is leaving");
        assert!(!with(2, &[&[1, 2, 3, 4]]) && !with(2, &[&[1, 2, 3], &[1, 3, 4]]));
    }
}
