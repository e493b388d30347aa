//! The metrics of a node's log, elections and peers.

use base::metrics::{Timer, register, register_timer, register_with};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub struct Metrics {
    pub leader_changes: Counter,
    pub sync_seconds: Timer,
    pub apply_seconds: Timer,
    pub barrier_seconds: Timer,
    pub barriers: Counter,
    pub log_entries: Counter,
    pub log_syncs: Counter,
    pub appends_in_flight: Histogram,
    pub snapshots_sent: Counter,
    pub snapshots_installed: Counter,
    pub peer_refusals: Counter,
    /// How often a peer has stopped answering, or has begun to answer wrongly.
    pub peer_errors: Counter,
}

impl Metrics {
    /// The caller registers `peer_errors` itself.
    pub fn new(registry: &mut Registry, peer_errors: Counter) -> Self {
        let r = registry;
        Self {
            leader_changes: register(
                r,
                "leader_changes",
                "Elections and leadership transfers that this node has seen",
            ),
            sync_seconds: register_timer(r, "sync_seconds", "Time to sync the log"),
            apply_seconds: register_timer(r, "apply_seconds", "Time to apply a batch of entries"),
            barrier_seconds: register_timer(
                r,
                "barrier_seconds",
                "Time that a call waits for its read barrier",
            ),
            barriers: register(r, "barriers", "ReadIndex rounds passed"),
            log_entries: register(r, "log_entries", "Entries written to the log"),
            log_syncs: register(r, "log_syncs", "Syncs of the log to disk"),
            appends_in_flight: register_with(
                r,
                "appends_in_flight",
                "Unanswered appends to one peer, each time another is sent",
                Histogram::new(exponential_buckets(1.0, 2.0, 5)),
            ),
            snapshots_sent: register(r, "snapshots_sent", "Snapshots sent to other nodes"),
            snapshots_installed: register(r, "snapshots_installed", "Snapshots received and installed"),
            peer_refusals: register(
                r,
                "peer_refusals",
                "Connections to the peer port that failed the handshake",
            ),
            peer_errors,
        }
    }
}

/// Creates metrics that are not exported.
impl Default for Metrics {
    fn default() -> Self {
        Self::new(&mut Registry::default(), Counter::default())
    }
}
