//! What is measured, and the targets for raftconf.

use self::Target::{AtMost, Times};
use crate::system::System::{self, DebianEtcd, Etcd, Nacos, Rnacos, RocketMq, Stub};

const ETCD: &[System] = &[Etcd, DebianEtcd];

pub struct Row {
    pub name: &'static str,
    pub more_is_better: bool,
    pub targets: &'static [Target],
}

#[derive(PartialEq)]
pub enum Target {
    /// raftconf must reach this multiple of the best value of these systems in the same run, or do better.
    Times(f64, &'static [System]),
    AtMost(f64),
}

impl Row {
    pub fn counts_failures(&self) -> bool {
        self.targets == [AtMost(0.0)]
    }
}

const fn rate(name: &'static str, targets: &'static [Target]) -> Row {
    Row { name, more_is_better: true, targets }
}

const fn cost(name: &'static str, targets: &'static [Target]) -> Row {
    Row { name, more_is_better: false, targets }
}

pub const PUBLISHES: Row = rate("Publishes per second, 64 writers", &[Times(2.0, ETCD)]);
pub const PUBLISH_CPU: Row = cost("Server CPU per publish (µs)", &[Times(0.5, ETCD)]);
pub const SINGLE_WRITER_P50: Row = cost("Publish p50, one writer on the leader (ms)", &[Times(0.7, ETCD)]);
pub const READS: Row = rate("Reads per second, 64 readers", &[Times(2.5, ETCD), Times(1.0, &[Rnacos])]);
pub const READ_CPU: Row = cost("Server CPU per read (µs)", &[]);
pub const SUSTAINED_PUBLISHES: Row = rate("Publishes per second under sustained load", &[]);
pub const SUSTAINED_P99: Row = cost("Publish p99 under sustained load (ms)", &[Times(1.0, ETCD)]);
pub const SLOW_SYNC_PUBLISHES: Row = rate("Publishes per second, each sync 5 ms slower", &[Times(1.5, ETCD)]);
pub const DELIVERY: Row = cost("Publish until 3,000 listeners hold it (ms)", &[Times(1.0, &[Rnacos, Nacos])]);
pub const DELIVERY_CPU: Row = cost("Server CPU for each of those listeners (µs)", &[Times(1.3, &[Stub])]);
pub const LISTENER_MEMORY: Row = cost("Memory per idle listening connection (KiB)", &[AtMost(40.0)]);
pub const KILL_GAP: Row = cost("Write gap after kill -9 of the leader (ms)", &[Times(0.7, ETCD)]);
pub const PAUSE_GAP: Row = cost("Write gap after SIGSTOP of the leader (ms)", &[Times(1.0, ETCD)]);
pub const STOP_GAP: Row = cost("Write gap after SIGTERM of the leader (ms)", &[AtMost(100.0)]);
pub const STOP_FAILURES: Row = cost("Writes that fail after that SIGTERM", &[AtMost(0.0)]);
pub const MEMORY: Row = cost("Resident memory at 100,000 configs (MiB)", &[Times(0.5, ETCD)]);
pub const RESTART: Row = cost("Restart until ready at 100,000 configs (ms)", &[Times(1.0, ETCD)]);
pub const KILL_RESTART: Row = cost("The same after kill -9 under full load (ms)", &[]);
pub const FILES_REWRITTEN: Row = cost("Dump files rewritten by a restart", &[AtMost(0.0)]);
pub const ELECTIONS: Row = cost("Elections under sustained load", &[AtMost(0.0)]);

pub const CONFIGS: Row = cost("Configs", &[]);
pub const NODE_MEMORY: Row = cost("Resident memory (MiB)", &[]);
pub const SEARCH_BY_NAME: Row = cost("Search by a part of the name (ms)", &[]);
pub const SEARCH_BY_CONTENT: Row = cost("Search by content (ms)", &[]);
pub const SCALED_RESTART: Row = cost("Restart until ready (ms)", &[]);
pub const REBUILD: Row = cost("A wiped node's catch-up by snapshot (s)", &[]);
pub const REBUILD_P99: Row = cost("Publish p99 of 4 writers meanwhile (ms)", &[]);
pub const BASELINE_P99: Row = cost("Publish p99 of 4 writers otherwise (ms)", &[]);
pub const CONNECTIONS: Row = cost("Connections, with 50 listens each", &[]);
pub const CONNECTION_MEMORY: Row = cost("Memory per connection (KiB)", &[]);
pub const RECONNECTION: Row = cost("All hang up, reconnect at once and listen (ms)", &[]);
pub const SCALED_DELIVERY: Row = cost("Publish until all hold it (ms)", &[]);
pub const SCALED_DELIVERY_CPU: Row = cost("Server CPU for each listener (µs)", &[]);
pub const CONTENT_SIZE: Row = cost("Size of a config with 500 listeners (KiB)", &[]);
pub const LARGE_DELIVERY: Row = cost("Publish until all 500 hold it (ms)", &[]);
pub const NODE_READS: Row = rate("Reads per second, 64 readers on one node", &[]);
pub const RAFT_THREAD: Row = cost("CPU time of Raft's thread (% of a core)", &[]);
pub const FIRST_THREAD: Row = cost("CPU time of the first client thread", &[]);
pub const SECOND_THREAD: Row = cost("CPU time of the second client thread", &[]);

pub const LIST_DELIVERY: Row =
    cost("A change until 1,000 subscribers hold it (ms)", &[Times(0.2, &[Rnacos, Nacos])]);
pub const REGISTRATIONS: Row = rate("Registrations per second, 64 clients", &[Times(1.0, &[Nacos])]);
pub const QUERIES: Row = rate("Queries per second, 64 clients", &[Times(1.0, &[Rnacos])]);
pub const FLEET_MEMORY: Row =
    cost("Resident memory at 100,000 instances (MiB)", &[Times(0.25, &[Nacos]), Times(1.0, &[Rnacos])]);
pub const QUIET_ENTRIES: Row = cost("Log entries of 100,000 quiet instances in 200 s", &[AtMost(0.0)]);
pub const STORM_TIME: Row = cost("10,000 providers reconnect and register at once (s)", &[]);
pub const STORM_REMOVALS: Row = cost("Live instances that are pushed as gone meanwhile", &[AtMost(0.0)]);
pub const STORM_QUIET_P99: Row = cost("Publish p99 of 4 writers before that (ms)", &[]);
pub const STORM_SLOWDOWN: Row =
    cost("Publish p99 meanwhile, as a multiple of its quiet value", &[AtMost(3.0)]);
pub const ROLLING_TIME: Row = cost("1,000 instances restart under 1,000 subscribers (s)", &[]);
pub const ROLLING_PUSHES: Row = cost("Pushes to each subscriber for those 2,000 changes", &[]);
pub const ROLLING_ENCODINGS: Row = cost("Encodings of a list on one node meanwhile", &[]);
pub const ROLLING_MEMORY: Row = cost("Peak memory of that node (MiB)", &[]);
pub const INSTANCES: Row = cost("Instances, ten in each service", &[]);

pub const ROUTE_QUERIES: Row = rate("Route queries per second, 64 clients", &[Times(1.0, &[RocketMq])]);
pub const ROUTE_CPU: Row = cost("Server CPU per route query (µs)", &[]);
pub const ROUTE_MEMORY: Row = cost("Resident memory at 10,000 topics (MiB)", &[Times(0.25, &[RocketMq])]);
pub const LARGE_REGISTRATION: Row = cost("A broker registers 100,000 topics, in parts of 800 (s)", &[]);
