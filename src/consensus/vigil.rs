//! Calls an election at once when the leader's process has ended.
//!
//! The election timeouts are long, so that a busy leader is not taken for a dead one. But when its
//! machine answers that nothing listens on its port, there is nothing to wait for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use openraft::raft::TransferLeaderRequest;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::links::{self, Links};
use super::{ELECTION_TIMEOUT_MAX_MS, HEARTBEAT_MS, Raft, leader};
use crate::storage::{LeaderId, Vote};

const SILENCE: Duration = Duration::from_millis(HEARTBEAT_MS * 3 / 2);
const RETRY_PAUSE: Duration = Duration::from_millis(HEARTBEAT_MS / 2);
/// How long after a heartbeat openraft refuses to vote for another node.
const LEASE: Duration = Duration::from_millis(ELECTION_TIMEOUT_MAX_MS);

pub struct Vigil {
    last_heartbeat: Mutex<Instant>,
    /// The leader that was last found gone, and when.
    given_up: Mutex<Option<(LeaderId, Instant)>>,
    has_retired: AtomicBool,
}

impl Vigil {
    pub fn new() -> Self {
        Self { last_heartbeat: Instant::now().into(), given_up: None.into(), has_retired: false.into() }
    }

    pub fn note_heartbeat(&self) {
        *self.last_heartbeat.lock() = Instant::now();
    }

    /// Whether this leader was given up, and yet is heard, as after a firewall's rejection. openraft
    /// stands by it no more, so pre-votes against it must be refused here.
    pub fn was_mistaken_about(&self, leader: LeaderId) -> bool {
        let heard = *self.last_heartbeat.lock();
        self.given_up.lock().is_some_and(|(id, when)| id == leader && when < heard && heard.elapsed() < LEASE)
    }

    /// From now on this node only lets others win.
    pub fn retire(&self) {
        self.has_retired.store(true, Ordering::Relaxed);
    }

    /// Returns only if Raft stops.
    pub async fn keep(&self, raft: &Raft, links: &Links) -> anyhow::Result<()> {
        let due = || *self.last_heartbeat.lock() + SILENCE;
        let is_silent = || Instant::now() >= due();
        loop {
            sleep_until(due().max(Instant::now() + RETRY_PAUSE)).await;
            if let Some(leader) = leader::current(raft)
                && leader.id.node_id != *raft.node_id()
                && is_silent()
                && let Err(status) =
                    links.hello(&links.to(leader.id.node_id, &leader.member).address(), None).await
                && links::is_refused(&status)
                && is_silent()
            {
                tracing::debug!("nothing listens where {} was leading", leader.member.name);
                self.give_up(raft, leader.id).await?;
            }
        }
    }

    async fn give_up(&self, raft: &Raft, leader: LeaderId) -> anyhow::Result<()> {
        *self.given_up.lock() = Some((leader, Instant::now()));
        // Word of a handover is openraft's only way to make a follower stop standing by its leader.
        let vote = Vote { leader_id: leader, committed: true };
        raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader.node_id, None)).await?.ok();
        // With a pre-vote, so that it takes a majority to think the leader gone.
        if !self.has_retired.load(Ordering::Relaxed) {
            raft.trigger().elect(true).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::storage::NodeId;

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_is_heard_again_has_its_lease_back() {
        let (vigil, leaders) = (Vigil::new(), [1, 2].map(|term| LeaderId { term, node_id: NodeId(1) }));
        let mistakes = || leaders.map(|leader| vigil.was_mistaken_about(leader));
        *vigil.given_up.lock() = Some((leaders[0], Instant::now()));
        advance(SILENCE).await;
        assert_eq!(mistakes(), [false, false]);
        vigil.note_heartbeat();
        assert_eq!(mistakes(), [true, false]);
        advance(LEASE).await;
        assert_eq!(mistakes(), [false, false]);
    }
}
