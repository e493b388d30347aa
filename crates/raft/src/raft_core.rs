//! The openraft instance: its configuration, and its current leader.

use std::sync::Arc;

use anyhow::{Context, bail};
use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use prometheus_client::metrics::counter::Counter;

use crate::apply::applier::Applier;
use crate::types::{LeaderId, Member, Types};

pub type RaftCore = openraft::Raft<Types, Applier>;

pub const HEARTBEAT_MS: u64 = 100;
/// A follower campaigns after the longer of these, plus a random time between them.
const ELECTION_TIMEOUT_MIN_MS: u64 = 400;
pub const ELECTION_TIMEOUT_MAX_MS: u64 = 600;

#[derive(Clone)]
pub struct Leader {
    /// The id includes the term, so a re-elected node has a new one.
    pub id: LeaderId,
    pub member: Member,
}

pub fn raft_config() -> anyhow::Result<Arc<openraft::Config>> {
    let config = openraft::Config {
        heartbeat_interval: HEARTBEAT_MS,
        election_timeout_min: ELECTION_TIMEOUT_MIN_MS,
        election_timeout_max: ELECTION_TIMEOUT_MAX_MS,
        // A sole voter would lead at once, before the first probes can show that it was rolled back.
        enable_elect: false,
        enable_pre_vote: Some(true),
        // A follower on an accepted copy has lost entries that it acknowledged, and needs them again.
        allow_log_reversion: Some(true),
        // A leader without a quorum stops its heartbeats for this long, so that its remaining followers can
        // vote.
        quorum_loss_probe_interval: Some(2 * ELECTION_TIMEOUT_MAX_MS),
        // A restarted leader would campaign at once, even on a directory that is fenced.
        enable_leader_restore: Some(false),
        // openraft's own policy knows neither bytes nor pins, so `log::compaction` does the purging.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Default::default()
    };

    Ok(Arc::new(config.validate()?))
}

pub fn current_leader(core: &RaftCore) -> Option<Leader> {
    leader_in(&core.server_metrics().borrow_watched())
}

/// Waits until a leader other than `previous` is known.
pub async fn leader_after(core: &RaftCore, previous: Option<LeaderId>) -> Leader {
    let mut metrics = core.server_metrics();
    loop {
        let leader = leader_in(&metrics.borrow_and_update());
        if let Some(leader) = leader.filter(|leader| Some(leader.id) != previous) {
            return leader;
        }
        if metrics.changed().await.is_err() {
            // Raft has stopped, so the node is about to stop too.
            return std::future::pending().await;
        }
    }
}

fn leader_in(metrics: &RaftServerMetrics<Types>) -> Option<Leader> {
    let id = metrics.vote.committed.then_some(metrics.vote.leader_id)?;
    Some(Leader { id, member: metrics.membership_config.get_node(&id.node_id)?.clone() })
}

/// Logs each new leader. It ends if openraft does, so that a dead node cannot go on passing health checks.
pub async fn watch_leader(core: RaftCore, leader_changes: Counter) -> anyhow::Result<()> {
    let mut known = None;
    let mut metrics = core.server_metrics();
    while metrics.changed().await.is_ok() {
        if let Some(leader) = current_leader(&core).filter(|leader| Some(leader.id) != known) {
            tracing::info!(term = leader.id.term, "the leader is {}", leader.member.name);
            leader_changes.inc_by(known.is_some().into());
            known = Some(leader.id);
        }
    }
    // Any call reports why openraft has stopped.
    core.is_initialized().await.context("Raft has stopped")?;
    bail!("Raft has stopped")
}

pub fn stopped(error: impl std::error::Error) -> tonic::Status {
    tonic::Status::unavailable(format!("Raft has stopped: {error}"))
}
