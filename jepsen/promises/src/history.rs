//! The history of a run, which is the only input of the checkers. Clients and the nemesis append to it
//! through a shared `Recorder`, whose monotonic clock makes all their times comparable.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use itertools::{Itertools, chain};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::feed::Delivery;
use crate::naming::calls::{InstanceId, NamingHistory};
use crate::operation::{Answer, Key, NodeIndex, Operation, Time, Value, seconds};
use crate::release::{BatchRead, Release};

/// All but the last three check the promises of `docs/promises.md`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Checker {
    #[strum(to_string = "durable")]
    Durable,
    #[strum(to_string = "fresh")]
    Fresh,
    #[strum(to_string = "no false absence")]
    NoFalseAbsence,
    #[strum(to_string = "honest outcome")]
    HonestOutcome,
    #[strum(to_string = "once")]
    Once,
    #[strum(to_string = "listeners converge")]
    ListenersConverge,
    #[strum(to_string = "replicas agree")]
    ReplicasAgree,
    #[strum(to_string = "whole releases")]
    WholeReleases,
    #[strum(to_string = "unbroken feed")]
    UnbrokenFeed,
    #[strum(to_string = "listed at once")]
    ListedAtOnce,
    #[strum(to_string = "live providers stay")]
    LiveProvidersStay,
    #[strum(to_string = "dead providers go")]
    DeadProvidersGo,
    #[strum(to_string = "subscribers converge")]
    SubscribersConverge,
    #[strum(to_string = "recovery")]
    Recovery,
    #[strum(to_string = "no panics")]
    NoPanics,
    #[strum(to_string = "coverage")]
    Coverage,
}

#[derive(Default)]
pub struct History {
    /// The operations of each key are sorted by their end times.
    pub operations: BTreeMap<Key, Vec<Operation>>,
    pub releases: Vec<Release>,
    pub batch_reads: Vec<BatchRead>,
    /// The events are in order of arrival.
    pub feed: Vec<Delivery>,
    pub naming: NamingHistory,
    pub injections: Vec<Injection>,
    /// Times from which a majority is up and connected, so that writes must resume.
    pub expected_writes: Vec<Expectation>,
    /// Times from which listeners must catch up with all acknowledged writes.
    pub expected_deliveries: Vec<Expectation>,
    /// Times at which every node could reach a quorum.
    pub quorum_times: Vec<Time>,
    /// Whether the nodes' read mode forbids stale answers.
    pub strict: bool,
    /// Whether the feed readers were stopped before they could catch up.
    pub is_feed_cut_short: bool,
    pub observations: Vec<Observation>,
    pub replicas: Vec<Replica>,
    pub logs: Vec<(NodeIndex, String)>,
    /// The latest invocation time of any acknowledged write.
    pub last_write_called: Time,
}

#[derive(Debug, Clone, Serialize)]
pub struct Injection {
    #[serde(serialize_with = "seconds")]
    pub start: Time,
    #[serde(serialize_with = "seconds")]
    pub end: Time,
    pub fault: Fault,
    pub detail: String,
    /// Whether there is evidence that the fault took effect.
    pub fired: bool,
}

#[derive(Debug, Clone)]
pub struct Expectation {
    pub at: Time,
    pub phase: String,
}

/// The result of a check that was made during the run, and not from the history.
#[derive(Debug, Clone)]
pub struct Observation {
    pub checker: Checker,
    pub holds: bool,
    pub text: String,
}

/// The final state of one node. The reads that fetched it are among the operations.
#[derive(Debug, Clone)]
pub struct Replica {
    pub node: NodeIndex,
    pub revision: u64,
    pub served: BTreeMap<String, Value>,
    /// The dump by file name. The value is `None` for content that no client wrote.
    pub dumped: BTreeMap<String, Option<Value>>,
    /// The keys whose cached MD5 differs from that of the content which the node serves.
    pub wrong_cache_items: Vec<String>,
}

impl Replica {
    /// Returns the files that are missing from the dump, are left over in it, or have wrong content.
    pub fn wrong_dump_files(&self) -> Vec<&String> {
        let differs =
            |name: &&String| self.served.get(*name).copied().map(Some) != self.dumped.get(*name).copied();
        self.served.keys().merge(self.dumped.keys()).dedup().filter(differs).collect()
    }
}

impl History {
    pub fn all_operations(&self) -> impl Iterator<Item = &Operation> {
        self.operations.values().flatten()
    }

    pub fn add(&mut self, operation: Operation) {
        if operation.answer == Answer::Done {
            self.last_write_called = self.last_write_called.max(operation.start);
        }
        self.operations.entry(operation.key).or_default().push(operation);
    }

    /// Writes the calls, events and faults as JSON lines, sorted by their start times.
    pub fn save(&self, path: &Path) -> Result<()> {
        let operations = self.all_operations().map(|one| (one.start, serde_json::to_string(one)));
        let releases = self.releases.iter().map(|one| (one.start, serde_json::to_string(one)));
        let batch_reads = self.batch_reads.iter().map(|one| (one.start, serde_json::to_string(one)));
        let feed = self.feed.iter().map(|one| (one.start, serde_json::to_string(one)));
        let naming = self.naming.calls.iter().map(|one| (one.start, serde_json::to_string(one)));
        let faults = self.injections.iter().map(|one| (one.start, serde_json::to_string(one)));
        let mut file = BufWriter::new(File::create(path)?);
        for (_, line) in
            chain!(operations, releases, batch_reads, feed, naming, faults).sorted_by_key(|(start, _)| *start)
        {
            writeln!(file, "{}", line?)?;
        }
        Ok(file.flush()?)
    }
}

pub struct Recorder {
    began: Instant,
    values: AtomicU64,
    stamps: AtomicU64,
    history: Mutex<History>,
}

impl Recorder {
    /// The times of the history count from `began`.
    pub fn since(began: Instant) -> Self {
        Self { began, values: 0.into(), stamps: 0.into(), history: Mutex::default() }
    }

    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    pub fn new_value(&self) -> Value {
        Value(self.values.fetch_add(1, Ordering::Relaxed))
    }

    pub fn new_instance(&self) -> InstanceId {
        let last = &mut self.history().naming.last_instance;
        *last += 1;
        InstanceId(*last)
    }

    /// A stamp replaces the timestamp that an SDK sends with a call. Nodes detect retries by address and
    /// timestamp, and all clients here share one address, so stamps must be unique.
    pub fn new_stamp(&self) -> u64 {
        self.stamps.fetch_add(1, Ordering::Relaxed)
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub fn observe(&self, checker: Checker, holds: bool, text: impl Into<String>) {
        self.history().observations.push(Observation { checker, holds, text: text.into() });
    }
}
