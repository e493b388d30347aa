//! What is measured, and the targets for raftconf.

use self::Target::{AtMost, Times};
use crate::system::System::{self, Etcd, Rnacos};

pub struct Row {
    pub name: &'static str,
    pub more_is_better: bool,
    pub targets: &'static [Target],
}

#[derive(PartialEq)]
pub enum Target {
    /// raftconf must reach this multiple of the other system's value in the same run, or do better.
    Times(f64, System),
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

pub const PUBLISHES: Row = rate("Publishes per second, 64 writers", &[Times(3.0, Etcd)]);
pub const PUBLISH_P99: Row = cost("Publish p99, 64 writers (ms)", &[]);
pub const PUBLISH_CPU: Row = cost("Server CPU per publish (µs)", &[]);
pub const SINGLE_WRITER_P50: Row = cost("Publish p50, one writer on the leader (ms)", &[Times(0.6, Etcd)]);
pub const READS: Row = rate("Reads per second, 64 readers", &[Times(2.5, Etcd), Times(1.0, Rnacos)]);
pub const READ_CPU: Row = cost("Server CPU per read (µs)", &[]);
pub const DELIVERY: Row = cost("Publish until 3,000 listeners hold it (ms)", &[Times(1.0, Rnacos)]);
pub const LISTENER_MEMORY: Row = cost("Memory per idle listening connection (KiB)", &[AtMost(40.0)]);
pub const KILL_GAP: Row = cost("Write gap after kill -9 of the leader (ms)", &[Times(0.7, Etcd)]);
pub const STOP_GAP: Row = cost("Write gap after SIGTERM of the leader (ms)", &[AtMost(100.0)]);
pub const STOP_FAILURES: Row = cost("Writes that fail after that SIGTERM", &[AtMost(0.0)]);
pub const MEMORY: Row = cost("Resident memory at 100,000 configs (MiB)", &[Times(0.5, Etcd)]);
pub const RESTART: Row = cost("Restart until ready at 100,000 configs (ms)", &[Times(1.0, Etcd)]);
pub const FILES_REWRITTEN: Row = cost("Dump files rewritten by a restart", &[AtMost(0.0)]);
pub const ELECTIONS: Row = cost("Elections under full load", &[AtMost(0.0)]);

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
pub const CONTENT_SIZE: Row = cost("Size of a config with 500 listeners (KiB)", &[]);
pub const LARGE_DELIVERY: Row = cost("Publish until all 500 hold it (ms)", &[]);
