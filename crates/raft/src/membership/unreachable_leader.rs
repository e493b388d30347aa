//! Transfers leadership when the leader reaches its followers, but none of them can call it.
//!
//! A firewall that refuses connections in one direction does that. The followers get their heartbeats and so do
//! not campaign, yet they can neither read nor forward a write.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base::planted::Bug;
use itertools::Itertools;
use openraft::RaftMetrics;
use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;

use crate::membership::transfer::{live_voters, transfer_leadership};
use crate::raft_core::RaftCore;
use crate::types::{NodeId, Types};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Checks are counted instead of time, so that a pause of this process is not taken for silence.
const SILENT_CHECKS_MAX: u32 = 6;

#[derive(Default)]
pub struct UnreachableLeaderCheck {
    was_called: AtomicBool,
}

impl UnreachableLeaderCheck {
    /// Even an idle follower asks for a read index twice a second. A learner's call shows nothing about the voters.
    pub fn note_read_index_call(&self, core: &RaftCore, caller: NodeId) {
        self.was_called.fetch_or(core.voter_ids().contains(&caller), Ordering::Relaxed);
    }

    /// Never returns. This must never wait for the disk, and so is no part of the reconciler.
    pub async fn run(self: Arc<Self>, core: RaftCore) {
        let (mut silent_checks, mut limit) = (0, SILENT_CHECKS_MAX);
        loop {
            sleep(CHECK_INTERVAL).await;
            if self.was_called.swap(false, Ordering::Relaxed) {
                (silent_checks, limit) = (0, SILENT_CHECKS_MAX);
            } else if !are_followers_a_quorum(&core.metrics().borrow_watched()) {
                silent_checks = 0;
            } else if silent_checks < limit {
                silent_checks += 1;
            } else if !Bug::UnreachableLeaderStays.is_planted() {
                tracing::warn!(
                    "giving up leadership, as no follower can call this node; check the firewalls"
                );
                // If the followers cannot call each other either, each try only interrupts this node's clients.
                let has_moved = transfer_leadership(&core, Duration::ZERO, |_| true).await;
                (silent_checks, limit) =
                    (0, if has_moved { SILENT_CHECKS_MAX } else { limit.saturating_mul(2) });
            }
        }
    }
}

/// Whether this node leads, and the voters that answer its heartbeats could do without it.
fn are_followers_a_quorum(metrics: &RaftMetrics<Types>) -> bool {
    let live: BTreeSet<NodeId> = live_voters(metrics).map(|(id, _)| id).collect();
    let is_majority = |voters: &BTreeSet<NodeId>| 2 * voters.intersection(&live).count() > voters.len();
    !live.is_empty() && metrics.membership_config.membership().get_joint_config().iter().all(is_majority)
}
