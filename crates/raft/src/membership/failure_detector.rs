//! Starts an election at once when the leader's process has died.
//!
//! The election timeouts are long, so that a busy leader is not mistaken for a dead one. But if the leader's
//! host refuses the connection, nothing listens on its port, and there is no reason to wait.

use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::failpoint::Failpoint;
use openraft::raft::TransferLeaderRequest;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::membership::view::ClusterView;
use crate::raft_core::{ELECTION_TIMEOUT_MAX_MS, HEARTBEAT_MS, RaftCore, current_leader};
use crate::transport::pool::{ConnectionPool, is_refused};
use crate::types::{LeaderId, Vote};

const HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(HEARTBEAT_MS * 3 / 2);
const RETRY_INTERVAL: Duration = Duration::from_millis(HEARTBEAT_MS / 2);
/// How long after a heartbeat openraft refuses to vote for another node.
const LEASE: Duration = Duration::from_millis(ELECTION_TIMEOUT_MAX_MS);

pub struct LeaderFailureDetector {
    last_heartbeat: Mutex<Instant>,
    /// The leader that was last declared dead, and when.
    declared_dead: Mutex<Option<(LeaderId, Instant)>>,
}

impl LeaderFailureDetector {
    pub fn new() -> Self {
        Self { last_heartbeat: Instant::now().into(), declared_dead: None.into() }
    }

    pub fn note_heartbeat(&self) {
        *self.last_heartbeat.lock() = Instant::now();
    }

    /// Whether this leader was declared dead and has sent a heartbeat since, as after a firewall's rejection.
    /// Its lease in openraft is already cancelled, so pre-votes against it must be refused here.
    pub fn was_mistaken_about(&self, leader: LeaderId) -> bool {
        let last_heartbeat = *self.last_heartbeat.lock();
        self.declared_dead.lock().is_some_and(|(id, when)| {
            id == leader && when < last_heartbeat && last_heartbeat.elapsed() < LEASE
        })
    }

    /// Returns only if Raft stops.
    pub async fn run(
        &self,
        env: &Env,
        core: &RaftCore,
        pool: &Arc<ConnectionPool>,
        view: &ClusterView,
    ) -> anyhow::Result<()> {
        let due = || *self.last_heartbeat.lock() + HEARTBEAT_TIMEOUT;
        let is_overdue = || Instant::now() >= due();
        loop {
            sleep_until(due().max(Instant::now() + RETRY_INTERVAL)).await;
            if let Some(leader) = current_leader(core)
                && leader.id.node_id != *core.node_id()
                && is_overdue()
                && let Err(status) = pool.client(leader.id.node_id, &leader.member).probe().await
                && is_refused(&status)
                && is_overdue()
            {
                tracing::debug!("nothing listens where {} was leading", leader.member.name);
                env.failpoint(Failpoint::LeaderFoundDead);
                self.declare_dead(core, leader.id, view).await?;
            }
        }
    }

    async fn declare_dead(
        &self,
        core: &RaftCore,
        leader: LeaderId,
        view: &ClusterView,
    ) -> anyhow::Result<()> {
        *self.declared_dead.lock() = Some((leader, Instant::now()));
        // openraft cancels a follower's leader lease only on a request to transfer leadership.
        let vote = Vote { leader_id: leader, committed: true };
        core.handle_transfer_leader(TransferLeaderRequest::new(vote, leader.node_id, None)).await?.ok();
        // The election begins with a pre-vote, so a majority must think that the leader is dead.
        // openraft obeys this trigger even while its own elections are turned off.
        if view.may_campaign() {
            core.trigger().elect(true).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::types::NodeId;

    #[tokio::test(start_paused = true)]
    async fn a_heartbeat_restores_the_lease_of_a_leader_that_was_declared_dead() {
        let (detector, leaders) =
            (LeaderFailureDetector::new(), [1, 2].map(|term| LeaderId { term, node_id: NodeId(1) }));
        let mistakes = || leaders.map(|leader| detector.was_mistaken_about(leader));
        *detector.declared_dead.lock() = Some((leaders[0], Instant::now()));
        advance(HEARTBEAT_TIMEOUT).await;
        assert_eq!(mistakes(), [false, false]);
        detector.note_heartbeat();
        assert_eq!(mistakes(), [true, false]);
        advance(LEASE).await;
        assert_eq!(mistakes(), [false, false]);
    }
}
