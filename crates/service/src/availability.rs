//! Decides whether this node serves fresh reads, stale reads or none, and when it disconnects its clients.

use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::planted::Bug;
use raft::{QuorumState, Raft};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::config::push::hub::ClientKind;
use crate::error::Unavailable;

/// Long enough to hide an election, and within the 3 s that SDKs wait.
const BARRIER_TIMEOUT: Duration = Duration::from_millis(2500);

/// Without a quorum for this long, a node counts as partitioned. An election takes well under it.
const PARTITIONED_AFTER: Duration = Duration::from_secs(5);

/// A partitioned node disconnects its clients at doubling intervals, as the whole cluster may be down.
const DISCONNECT_INTERVAL_MIN: Duration = Duration::from_secs(5);
const DISCONNECT_INTERVAL_MAX: Duration = Duration::from_secs(60);
/// Spreads out the reconnections of clients.
const DISCONNECT_JITTER: Duration = Duration::from_secs(1);

const FENCE_CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReadMode {
    /// Without a quorum, refuse reads
    Strict,
    /// After some seconds without a quorum, serve the last copy, marked stale
    Degrade,
    /// Always serve this node's copy, marked stale
    Local,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// Read behind a barrier.
    Fresh,
    Stale,
}

pub struct Availability {
    raft: Arc<Raft>,
    quorum: watch::Receiver<QuorumState>,
    env: Env,
    mode: ReadMode,
    /// Until this time, by the admin's order, a `strict` node acts as in `degrade`, and a node is ready
    /// whenever it can serve.
    stale_until: watch::Sender<Option<Instant>>,
    disconnect_all: Notify,
    /// Wakes the stream that has waited longest.
    disconnect_one: Notify,
    draining: CancellationToken,
}

impl Availability {
    pub fn new(env: Env, raft: Arc<Raft>, mode: ReadMode) -> Self {
        let quorum = raft.quorum();
        let mode = if Bug::StaleInStrict.is_planted() { ReadMode::Degrade } else { mode };
        Self {
            env,
            raft,
            quorum,
            mode,
            stale_until: watch::Sender::new(None),
            disconnect_all: Notify::new(),
            disconnect_one: Notify::new(),
            draining: CancellationToken::new(),
        }
    }

    /// Whether reads are answered from this node's copy, without a read barrier.
    pub fn serves_stale(&self) -> bool {
        self.raft.cluster().has_state()
            && match self.mode {
                ReadMode::Local => true,
                // The admin has confirmed the outage, so there is no need to wait for `PARTITIONED_AFTER`.
                _ if self.is_stale_allowed() => {
                    !(self.has_quorum() || (self.is_partitioned() && self.is_behind()))
                }
                ReadMode::Degrade => self.is_partitioned() && !self.is_behind(),
                ReadMode::Strict => false,
            }
            && self.raft.cluster().fence_reason().is_none()
    }

    /// Replaces any earlier span. A zero span stops stale serving.
    pub fn allow_stale_for(&self, span: Duration) -> Result<(), Unavailable> {
        if span.is_zero() {
            self.stop_stale();
        } else if self.is_partitioned() && self.is_behind() {
            return Err(self.unavailable());
        } else {
            self.check_unfenced()?;
            self.stale_until.send_replace(Some(Instant::now() + span));
        }
        Ok(())
    }

    /// Returns when a span of [`Self::allow_stale_for`] has run out.
    pub async fn wait_for_stale_expiry(&self) {
        let mut changes = self.stale_until.subscribe();
        loop {
            let until = *changes.borrow_and_update();
            match until {
                Some(until) if timeout_at(until, changes.changed()).await.is_err() => {
                    return self.stop_stale();
                }
                Some(_) => {}
                None => _ = changes.changed().await,
            }
        }
    }

    fn stop_stale(&self) {
        if self.stale_until.send_replace(None).is_some() && self.is_partitioned() {
            self.disconnect_all.notify_waiters();
        }
    }

    fn is_stale_allowed(&self) -> bool {
        self.stale_until.borrow().is_some_and(|until| Instant::now() < until)
    }

    pub fn has_quorum(&self) -> bool {
        *self.quorum.borrow() == QuorumState::Connected
    }

    pub fn time_without_quorum(&self) -> Duration {
        self.quorum.borrow().missing_since().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Waits until this node has applied all that was committed before the call (ReadIndex).
    pub async fn barrier(&self) -> Result<(), Unavailable> {
        if self.is_partitioned() {
            return Err(self.unavailable());
        }
        self.check_unfenced()?;
        let began = Instant::now();
        timeout(BARRIER_TIMEOUT, self.raft.read_barrier()).await.map_err(|_| {
            // If a quorum has answered, the delay is in apply.
            let has_quorum = self.raft.last_quorum_contact().is_some_and(|at| at >= began);
            if has_quorum { Unavailable::Behind } else { Unavailable::NoQuorum }
        })?;
        // The entries that were just applied may have fenced this node.
        self.check_unfenced()
    }

    pub fn check_ready(&self) -> Result<(), Unavailable> {
        if self.is_stale_allowed() { self.check_serving() } else { self.check_healthy() }?;
        if self.raft.cluster().awaits_promotion() { Err(Unavailable::Joining) } else { Ok(()) }
    }

    /// Succeeds if a client should connect or stay here: the node can answer, if only with stale reads.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        match self.check_healthy() {
            Err(Unavailable::NoQuorum | Unavailable::Behind | Unavailable::Joining)
                if self.serves_stale() =>
            {
                Ok(())
            }
            other => other,
        }
    }

    /// Returns, with the reason, when a connected client should be disconnected so that it tries another
    /// node.
    pub async fn disconnect(&self, kind: ClientKind) -> Unavailable {
        let disconnected = self.disconnect_all.notified();
        if self.is_partitioned() && !self.serves_stale() {
            return self.unavailable();
        }
        let partitioned = async {
            disconnected.await;
            sleep(self.env.jitter(DISCONNECT_JITTER)).await;
        };
        tokio::select! {
            () = partitioned => self.unavailable(),
            () = self.draining.cancelled() => Unavailable::Draining,
            () = self.disconnect_one.notified(), if kind == ClientKind::Stream => Unavailable::Rebalancing,
        }
    }

    pub fn disconnect_oldest_stream(&self) {
        self.disconnect_one.notify_one();
    }

    /// Keeps disconnecting all clients while the node is fenced. It never returns.
    pub async fn run_fence_monitor(&self) {
        loop {
            sleep(FENCE_CHECK_INTERVAL).await;
            if self.check_unfenced().is_err() {
                self.disconnect_all.notify_waiters();
            }
        }
    }

    pub fn begin_drain(&self) {
        self.draining.cancel();
    }

    /// Disconnects clients during a partition, and calls `on_quorum` each time that the quorum returns.
    pub async fn run_quorum_monitor<F: Future<Output = ()>>(&self, on_quorum: impl Fn() -> F) {
        let mut quorum = self.quorum.clone();
        loop {
            let seen = *quorum.borrow_and_update();
            let Some(since) = seen.missing_since() else {
                on_quorum().await;
                quorum.changed().await.ok();
                continue;
            };
            if timeout_at(since + PARTITIONED_AFTER, quorum.changed()).await.is_ok() {
                continue;
            }
            let answer = if self.serves_stale() { "serving stale copies" } else { "refusing reads" };
            let cause = if self.is_behind() { "behind the cluster" } else { "no quorum" };
            if self.check_unfenced().is_ok() {
                tracing::warn!("{cause} for {PARTITIONED_AFTER:?}: refusing writes, and {answer}");
            }
            let mut interval = DISCONNECT_INTERVAL_MIN;
            loop {
                self.disconnect_all.notify_waiters();
                if timeout(interval, quorum.changed()).await.is_ok() {
                    break;
                }
                interval = DISCONNECT_INTERVAL_MAX.min(interval * 2);
            }
            tracing::info!("in touch with a quorum");
        }
    }

    pub fn check_healthy(&self) -> Result<(), Unavailable> {
        let starting = matches!(*self.quorum.borrow(), QuorumState::Starting { .. });
        if self.draining.is_cancelled() {
            Err(Unavailable::Draining)
        } else if self.is_partitioned() || self.check_unfenced().is_err() {
            Err(self.unavailable())
        } else if starting {
            Err(Unavailable::Joining)
        } else {
            Ok(())
        }
    }

    fn unavailable(&self) -> Unavailable {
        self.check_unfenced().err().unwrap_or(if self.is_behind() {
            Unavailable::Behind
        } else {
            Unavailable::NoQuorum
        })
    }

    fn check_unfenced(&self) -> Result<(), Unavailable> {
        self.raft.cluster().fence_reason().map_or(Ok(()), |cause| Err(Unavailable::Fenced(cause)))
    }

    /// Whether a partitioned node has recently reached a quorum, and so knows that its own copy is old.
    fn is_behind(&self) -> bool {
        self.raft.last_quorum_contact().is_some_and(|at| at.elapsed() < PARTITIONED_AFTER)
    }

    fn is_partitioned(&self) -> bool {
        self.quorum.borrow().missing_since().is_some_and(|since| since.elapsed() >= PARTITIONED_AFTER)
    }
}
