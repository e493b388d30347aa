//! The figures that a node keeps about itself, in one registry.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    pub log_entries: Counter,
    pub log_syncs: Counter,
    pub appends_in_flight: Histogram,
    pub barriers: Counter,
    pub snapshots_installed: Counter,
    pub stale_answers: Counter,
    pub dump_writes: Counter,
    pub dump_failures: Counter,
    pub connections: Gauge,
    pub polls: Gauge,
    pub listens: Gauge,
    pub pushes: Counter,
    pub push_acks: Counter,
    pub refusals: Counter,
    pub peer_refusals: Counter,
    pub audit_dropped: Counter,
    pub shed: Counter,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("raftconf");
        let appends_in_flight = Histogram::new(exponential_buckets(1.0, 2.0, 5));
        registry.register(
            "appends_in_flight",
            "Unanswered appends to one peer, each time another is sent",
            appends_in_flight.clone(),
        );
        let r = &mut registry;
        Self {
            appends_in_flight,
            log_entries: add(r, "log_entries", "Entries written to the log"),
            log_syncs: add(r, "log_syncs", "Syncs of the log to disk"),
            barriers: add(r, "barriers", "Read barrier rounds passed"),
            snapshots_installed: add(r, "snapshots_installed", "Snapshots received and installed"),
            stale_answers: add(r, "stale_answers", "Answers given without a barrier"),
            dump_writes: add(r, "dump_writes", "Dump files written"),
            dump_failures: add(r, "dump_failures", "Failed attempts to write or remove a dump file"),
            connections: add(r, "connections", "Client gRPC streams that are set up"),
            polls: add(r, "polls", "Long polls that are held"),
            listens: add(r, "listens", "Keys listened to, over all streams and polls"),
            pushes: add(r, "pushes", "Change notices sent, repeats included"),
            push_acks: add(r, "push_acks", "Change notices that a client acknowledged"),
            refusals: add(
                r,
                "refusals",
                "Failed logins, and calls refused or in audit found to lack a right",
            ),
            peer_refusals: add(r, "peer_refusals", "Connections to the peer port that failed the handshake"),
            audit_dropped: add(r, "audit_dropped", "Entries left out of the audit log"),
            shed: add(r, "shed", "Calls refused for overload or for a client's rate"),
            registry,
        }
    }

    /// The figures in OpenMetrics text.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
