//! The figures that a node keeps about itself, in one registry.

mod changes;
mod nacos;
mod process;
mod ranking;
mod timer;

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

pub use self::changes::{ChangeCounts, TRACKED_MAX};
use self::nacos::Nacos;
use self::timer::Timer;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// The target under which each step of a change is logged, with its revision.
pub const CHANGE_LOG: &str = "raftconf::change";

pub struct Metrics {
    pub nacos: Nacos,
    pub sampled: Sampled,
    pub leader_changes: Counter,
    pub sync_seconds: Timer,
    pub apply_seconds: Timer,
    pub barrier_seconds: Timer,
    pub push_delay_seconds: Timer,
    pub push_retries: Counter,
    pub snapshots_sent: Counter,
    pub verifications: Counter,
    pub rebalanced: Counter,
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
    pub unknown_listens: Counter,
    pub pushes: Counter,
    pub push_acks: Counter,
    pub refusals: Counter,
    pub peer_refusals: Counter,
    pub audit_dropped: Counter,
    pub shed: Counter,
    /// Locked for a whole scrape, as what one caller may see differs from the next.
    registry: Mutex<Registry>,
}

/// These are set for each scrape.
pub struct Sampled {
    pub ready: Gauge,
    pub is_leader: Gauge,
    pub has_quorum: Gauge,
    pub is_member: Gauge,
    pub voters: Gauge,
    pub voters_up: Gauge,
    pub members_down: Gauge,
    pub revision: Gauge,
    pub lag_entries: Gauge,
    pub clock_skew_seconds: Gauge,
    pub copied: Gauge,
    pub command_version: Gauge,
    pub diverged: Gauge,
    pub divergence_undecided: Gauge,
    pub dump_backlog: Gauge,
    pub memory_budget_bytes: Gauge,
    pub memory_reserved_bytes: Gauge,
    pub disk_free_bytes: Gauge,
    pub short_of_space: Gauge,
    pub rocksdb_bytes: Gauge,
    pub rocksdb_stalls: Counter,
}

impl Sampled {
    fn new(r: &mut Registry) -> Self {
        Self {
            ready: add(r, "ready", "Whether /readyz passes"),
            is_leader: add(r, "is_leader", "Whether this node leads"),
            has_quorum: add(r, "has_quorum", "Whether this node is in touch with a quorum"),
            is_member: add(r, "is_member", "Whether this node is a member"),
            voters: add(r, "voters", "Members that vote"),
            voters_up: add(r, "voters_up", "Voters that answer this node, itself included"),
            members_down: add(r, "members_down", "Members that do not answer this node"),
            revision: add(r, "revision", "The last revision applied"),
            lag_entries: add(
                r,
                "lag_entries",
                "Log entries that another member has applied, and this node has not",
            ),
            clock_skew_seconds: add(
                r,
                "clock_skew_seconds",
                "How far this node's clock is ahead of the voters' median",
            ),
            copied: add(r, "copied", "Whether this node waits on a copied or rolled-back directory"),
            command_version: add(r, "command_version", "The set of commands that the cluster uses"),
            diverged: add(r, "diverged", "Whether this node's state differs from that of a majority"),
            divergence_undecided: add(
                r,
                "divergence_undecided",
                "Whether states differ and no majority agrees",
            ),
            dump_backlog: add(r, "dump_backlog", "Dump files yet to be written or removed"),
            memory_budget_bytes: add(r, "memory_budget_bytes", "The memory that calls and listens may take"),
            memory_reserved_bytes: add(r, "memory_reserved_bytes", "What they have taken of it"),
            disk_free_bytes: add(r, "disk_free_bytes", "Free space for the data directory"),
            short_of_space: add(r, "short_of_space", "Whether that is below the reserve"),
            rocksdb_bytes: add(r, "rocksdb_bytes", "The size of RocksDB's tables"),
            rocksdb_stalls: add(r, "rocksdb_stalls", "Times that RocksDB has slowed or stopped writes"),
        }
    }
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(process::Process));
        let nacos = Nacos::new(&mut registry);
        let r = registry.sub_registry_with_prefix("raftconf");
        r.register("build", "The release that runs", Info::new([("release", env!("CARGO_PKG_VERSION"))]));
        let appends_in_flight = Histogram::new(exponential_buckets(1.0, 2.0, 5));
        r.register(
            "appends_in_flight",
            "Unanswered appends to one peer, each time another is sent",
            appends_in_flight.clone(),
        );
        Self {
            nacos,
            sampled: Sampled::new(r),
            appends_in_flight,
            leader_changes: add(r, "leader_changes", "Elections and handovers that this node has seen"),
            sync_seconds: add_timer(r, "sync_seconds", "Time to sync the log"),
            apply_seconds: add_timer(r, "apply_seconds", "Time to apply a batch of entries"),
            barrier_seconds: add_timer(r, "barrier_seconds", "Time that a call waits for its barrier"),
            push_delay_seconds: add_timer(
                r,
                "push_delay_seconds",
                "Time from a publish to a listener's first notice",
            ),
            push_retries: add(r, "push_retries", "Change notices that were repeats"),
            snapshots_sent: add(r, "snapshots_sent", "Snapshots sent to other nodes"),
            verifications: add(
                r,
                "verifications",
                "Times that this node has hashed its state for a comparison",
            ),
            rebalanced: add(r, "rebalanced", "Client streams ended to even out the connections"),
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
            unknown_listens: add(
                r,
                "unknown_listens",
                "Listens of clients that hold a config which this store never had",
            ),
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
            registry: Mutex::new(registry),
        }
    }

    /// The figures in OpenMetrics text, after `sample` has set those that are not kept current.
    pub fn render(&self, sample: impl FnOnce()) -> String {
        let (registry, mut text) = (self.registry.lock(), String::new());
        sample();
        self.nacos.turn_the_day();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn add_timer(registry: &mut Registry, name: &str, help: &str) -> Timer {
    let histogram = Timer::histogram();
    registry.register(name, help, histogram.clone());
    Timer(histogram)
}

/// In days since 1970, in UTC.
fn today() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86_400
}
