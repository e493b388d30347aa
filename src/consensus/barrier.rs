//! ReadIndex rounds, one at a time, each shared by the reads that arrived before it began.
//!
//! An idle node keeps making rounds, which is how it knows whether it has a quorum.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use super::links::Links;
use super::progress::Progress;
use super::{Raft, leader, read_index};
use crate::metrics::METRICS;

const ROUND_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// A round costs as much as several reads. So under load, the next one waits this long for most of
/// the clients that the last one has served. A lone client is never held up.
const GATHER_MAX: Duration = Duration::from_millis(4);
const IDLE_ROUND_AFTER: Duration = Duration::from_millis(500);

/// Whether this node is in touch with a quorum, and has caught up with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contact {
    /// No round has passed since the process started.
    Seeking {
        since: Instant,
    },
    Held,
    Lost {
        since: Instant,
    },
}

impl Contact {
    pub fn missing_since(self) -> Option<Instant> {
        match self {
            Self::Held => None,
            Self::Seeking { since } | Self::Lost { since } => Some(since),
        }
    }
}

pub struct Barrier {
    rounds_begun: AtomicU64,
    last_round_passed: watch::Sender<u64>,
    /// The reads that wait for a round that has not begun, and how many are enough to begin it.
    gathered: AtomicU64,
    enough: AtomicU64,
    wanted: Notify,
    contact: watch::Sender<Contact>,
    quorum_heard: Mutex<Option<Instant>>,
}

impl Barrier {
    pub fn new() -> Self {
        Self {
            rounds_begun: AtomicU64::new(0),
            last_round_passed: watch::Sender::new(0),
            gathered: AtomicU64::new(0),
            enough: AtomicU64::new(1),
            wanted: Notify::new(),
            contact: watch::Sender::new(Contact::Seeking { since: Instant::now() }),
            quorum_heard: Mutex::default(),
        }
    }

    /// Returns once this node has applied every write that was acknowledged, on any node, before
    /// the call. Without a quorum it does not return, so callers set a deadline.
    pub async fn pass(&self) {
        let (since, begun) = (Instant::now(), self.rounds_begun.load(Ordering::SeqCst));
        if self.gathered.fetch_add(1, Ordering::SeqCst) + 1 >= self.enough.load(Ordering::SeqCst) {
            self.wanted.notify_one();
        }
        self.last_round_passed.subscribe().wait_for(|&passed| passed > begun).await.ok();
        METRICS.barrier_seconds.observe(since.elapsed());
    }

    pub fn contact(&self) -> watch::Receiver<Contact> {
        self.contact.subscribe()
    }

    /// When a round last got its read index, whether or not this node then caught up with it.
    pub fn quorum_heard(&self) -> Option<Instant> {
        *self.quorum_heard.lock()
    }

    pub async fn run(self: Arc<Self>, raft: Raft, links: Links, progress: Arc<Progress>) {
        loop {
            // In this order, no read that needs the next round goes uncounted.
            let reads = self.gathered.swap(0, Ordering::SeqCst);
            let round = self.rounds_begun.fetch_add(1, Ordering::SeqCst) + 1;
            let leader = leader::current(&raft);
            let next_leader = || leader::after(&raft, leader.as_ref().map(|leader| leader.id));

            let catch_up = async {
                let read_index = read_index::find(&raft, &links, leader.as_ref()?).await.ok()?;
                *self.quorum_heard.lock() = Some(Instant::now());
                // Whole log ids, not indexes: if that entry is lost in a failover, any of a later leader will do.
                Some(progress.wait_until(|applied| applied.last >= Some(read_index)).await)
            };
            let passed = tokio::select! {
                caught_up = timeout(ROUND_TIMEOUT, catch_up) => matches!(caught_up, Ok(Some(_))),
                _ = next_leader() => continue,
            };
            self.record(passed);
            if passed {
                METRICS.barriers.inc();
                let expected = (reads + self.gathered.load(Ordering::SeqCst)) * 3 / 4;
                self.last_round_passed.send_replace(round);
                self.gather(expected, GATHER_MAX).await;
                self.gather(1, IDLE_ROUND_AFTER).await;
            } else {
                timeout(RETRY_PAUSE, next_leader()).await.ok();
            }
        }
    }

    async fn gather(&self, reads: u64, limit: Duration) {
        self.enough.store(reads, Ordering::SeqCst);
        let gathering = async {
            while self.gathered.load(Ordering::SeqCst) < reads {
                self.wanted.notified().await;
            }
        };
        timeout(limit, gathering).await.ok();
    }

    fn record(&self, passed: bool) {
        self.contact.send_if_modified(|contact| {
            let before = *contact;
            *contact = match before {
                _ if passed => Contact::Held,
                Contact::Held => Contact::Lost { since: Instant::now() },
                failing => failing,
            };
            *contact != before
        });
    }
}
