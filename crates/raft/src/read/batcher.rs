//! Runs ReadIndex rounds one at a time. Each round serves all the reads that arrived before it began.
//!
//! A read never joins a round that is under way, whose read index may be older than a write that was
//! acknowledged before the read. An idle node goes on making rounds, and so knows whether it has a quorum.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base::planted::Bug;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::local::node::LocalNode;
use crate::raft_core::{RaftCore, current_leader, leader_after};
use crate::read::read_index;
use crate::transport::leader_client::LeaderClient;

const ROUND_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// A round costs as much as several reads. So under load, the next one waits this long for most of
/// the clients that the last one has served. A lone client is never held up.
const BATCH_WAIT_MAX: Duration = Duration::from_millis(4);
const IDLE_ROUND_AFTER: Duration = Duration::from_millis(500);

/// Whether this node is in touch with a quorum, and has caught up with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuorumState {
    /// No round has passed since the process started.
    Starting {
        since: Instant,
    },
    Connected,
    Lost {
        since: Instant,
    },
}

impl QuorumState {
    pub fn missing_since(self) -> Option<Instant> {
        match self {
            Self::Connected => None,
            Self::Starting { since } | Self::Lost { since } => Some(since),
        }
    }
}

pub struct ReadIndexBatcher {
    local: Arc<LocalNode>,
    rounds_begun: AtomicU64,
    last_round_passed: watch::Sender<u64>,
    /// The reads that wait for a round that has not begun, and how many are enough to begin it.
    waiting_reads: AtomicU64,
    enough: AtomicU64,
    wanted: Notify,
    quorum: watch::Sender<QuorumState>,
    last_quorum_contact: Mutex<Option<Instant>>,
}

impl ReadIndexBatcher {
    pub fn new(local: Arc<LocalNode>) -> Self {
        Self {
            local,
            rounds_begun: AtomicU64::new(0),
            last_round_passed: watch::Sender::new(0),
            waiting_reads: AtomicU64::new(0),
            enough: AtomicU64::new(1),
            wanted: Notify::new(),
            quorum: watch::Sender::new(QuorumState::Starting { since: Instant::now() }),
            last_quorum_contact: Mutex::default(),
        }
    }

    /// Returns once this node has applied every write that was acknowledged, on any node, before
    /// the call. Without a quorum it does not return, so callers set a deadline.
    pub async fn wait(&self) {
        let (since, begun) = (Instant::now(), self.rounds_begun.load(Ordering::SeqCst));
        if self.waiting_reads.fetch_add(1, Ordering::SeqCst) + 1 >= self.enough.load(Ordering::SeqCst) {
            self.wanted.notify_one();
        }
        let begun = if Bug::ReadJoinsRound.is_planted() { *self.last_round_passed.borrow() } else { begun };
        self.last_round_passed.subscribe().wait_for(|&passed| passed > begun).await.ok();
        self.local.metrics.barrier_seconds.observe(since.elapsed());
    }

    pub fn quorum(&self) -> watch::Receiver<QuorumState> {
        self.quorum.subscribe()
    }

    /// Returns when a round last got its read index, whether or not this node then caught up with it.
    pub fn last_quorum_contact(&self) -> Option<Instant> {
        *self.last_quorum_contact.lock()
    }

    pub async fn run(self: Arc<Self>, core: RaftCore, client: LeaderClient) {
        loop {
            // In this order, no read that needs the next round goes uncounted.
            let reads = self.waiting_reads.swap(0, Ordering::SeqCst);
            let round = self.rounds_begun.fetch_add(1, Ordering::SeqCst) + 1;
            let leader = current_leader(&core);
            let next_leader = || leader_after(&core, leader.as_ref().map(|leader| leader.id));

            let catch_up = async {
                let read_index = read_index::find(&core, &client, leader.as_ref()?).await.ok()?;
                *self.last_quorum_contact.lock() = Some(Instant::now());
                // Compare log ids, not indexes: if that entry is lost in a failover, any entry of a later
                // leader suffices.
                let least = Some(read_index).filter(|_| !Bug::ReadSkipsApply.is_planted());
                Some(self.local.applied.wait_until(|applied| applied.last >= least).await)
            };
            let passed = tokio::select! {
                caught_up = timeout(ROUND_TIMEOUT, catch_up) => matches!(caught_up, Ok(Some(_))),
                _ = next_leader() => continue,
            };
            self.record(passed);
            if passed {
                self.local.metrics.barriers.inc();
                let expected = (reads + self.waiting_reads.load(Ordering::SeqCst)) * 3 / 4;
                self.last_round_passed.send_replace(round);
                self.wait_for_reads(expected, BATCH_WAIT_MAX).await;
                self.wait_for_reads(1, IDLE_ROUND_AFTER).await;
            } else {
                timeout(RETRY_INTERVAL, next_leader()).await.ok();
            }
        }
    }

    async fn wait_for_reads(&self, reads: u64, limit: Duration) {
        self.enough.store(reads, Ordering::SeqCst);
        let arrived = async {
            while self.waiting_reads.load(Ordering::SeqCst) < reads {
                self.wanted.notified().await;
            }
        };
        timeout(limit, arrived).await.ok();
    }

    fn record(&self, passed: bool) {
        self.quorum.send_if_modified(|quorum| {
            let before = *quorum;
            *quorum = match before {
                _ if passed => QuorumState::Connected,
                QuorumState::Connected => QuorumState::Lost { since: Instant::now() },
                failing => failing,
            };
            *quorum != before
        });
    }
}
