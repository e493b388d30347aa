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
use super::{HEARTBEAT_MS, Raft, leader};
use crate::storage::Vote;

const SILENCE: Duration = Duration::from_millis(HEARTBEAT_MS * 3 / 2);
const RETRY_PAUSE: Duration = Duration::from_millis(HEARTBEAT_MS / 2);

pub struct Vigil {
    last_heartbeat: Mutex<Instant>,
    has_retired: AtomicBool,
}

impl Vigil {
    pub fn new() -> Self {
        Self { last_heartbeat: Instant::now().into(), has_retired: false.into() }
    }

    pub fn note_heartbeat(&self) {
        *self.last_heartbeat.lock() = Instant::now();
    }

    /// From now on this node only lets others win.
    pub fn retire(&self) {
        self.has_retired.store(true, Ordering::Relaxed);
    }

    /// Returns only if Raft stops.
    pub async fn keep(&self, raft: &Raft, links: &Links) -> anyhow::Result<()> {
        let due = || *self.last_heartbeat.lock() + SILENCE;
        loop {
            sleep_until(due().max(Instant::now() + RETRY_PAUSE)).await;
            let Some(leader) = leader::current(raft).filter(|leader| leader.id.node_id != *raft.node_id())
            else {
                continue;
            };
            let (id, is_silent) = (leader.id.node_id, || Instant::now() >= due());
            let address = links.to(id, &leader.member).address();
            if is_silent()
                && links.hello(&address, None).await.is_err_and(|status| links::is_refused(&status))
                && is_silent()
            {
                tracing::debug!("nothing listens where {} was leading", leader.member.name);
                // Word of a handover is openraft's only way to make a follower stop standing by its leader.
                let vote = Vote { leader_id: leader.id, committed: true };
                raft.handle_transfer_leader(TransferLeaderRequest::new(vote, id, None)).await?.ok();
                // With a pre-vote, so that it takes a majority to think the leader gone.
                if !self.has_retired.load(Ordering::Relaxed) {
                    raft.trigger().elect(true).await?;
                }
            }
        }
    }
}
