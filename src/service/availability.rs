//! What a node does for its clients with and without a quorum.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{ClientKind, Unavailable};
use crate::consensus::{Consensus, Contact};

/// Long enough to hide an election, and within the 3 s that SDKs wait.
const BARRIER_TIMEOUT: Duration = Duration::from_millis(2500);

/// Without a quorum for this long, a node counts as cut off. An election takes well under it.
const CUT_OFF_AFTER: Duration = Duration::from_secs(5);

/// A cut-off node dismisses its clients at doubling intervals, as the whole cluster may be down.
const DISMISSAL_INTERVAL_MIN: Duration = Duration::from_secs(5);
const DISMISSAL_INTERVAL_MAX: Duration = Duration::from_secs(60);
/// Spreads their reconnections.
const DISMISSAL_SPREAD: Duration = Duration::from_secs(1);

const EXCLUSION_CHECK_PAUSE: Duration = Duration::from_millis(200);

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
    consensus: Arc<Consensus>,
    contact: watch::Receiver<Contact>,
    mode: ReadMode,
    /// Until then the admin has a node in the mode `strict` act as in `degrade`, and any node pass for ready.
    stale_until: watch::Sender<Option<Instant>>,
    dismiss: Notify,
    /// Streams wait here, the oldest first.
    dismiss_one: Notify,
    draining: CancellationToken,
}

impl Availability {
    pub fn new(consensus: Arc<Consensus>, mode: ReadMode) -> Self {
        let contact = consensus.contact();
        Self {
            consensus,
            contact,
            mode,
            stale_until: watch::Sender::new(None),
            dismiss: Notify::new(),
            dismiss_one: Notify::new(),
            draining: CancellationToken::new(),
        }
    }

    /// Whether to answer from this node's copy without asking anyone.
    pub fn serves_stale(&self) -> bool {
        self.consensus.has_state()
            && match self.mode {
                ReadMode::Local => true,
                // The admin has seen the outage, so the node need not wait to be sure of it.
                _ if self.is_stale_allowed() => {
                    !(self.has_contact() || (self.is_cut_off() && self.is_behind()))
                }
                ReadMode::Degrade => self.is_cut_off() && !self.is_behind(),
                ReadMode::Strict => false,
            }
            && self.consensus.exclusion().is_none()
    }

    /// It replaces an earlier span, and no time at all ends that.
    pub fn allow_stale_for(&self, span: Duration) -> Result<(), Unavailable> {
        if span.is_zero() {
            self.stop_stale();
        } else if self.is_cut_off() && self.is_behind() {
            return Err(self.trouble());
        } else {
            self.check_included()?;
            self.stale_until.send_replace(Some(Instant::now() + span));
        }
        Ok(())
    }

    /// Returns when a span of [`Self::allow_stale_for`] has run out.
    pub async fn stale_span_over(&self) {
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
        if self.stale_until.send_replace(None).is_some() && self.is_cut_off() {
            self.dismiss.notify_waiters();
        }
    }

    fn is_stale_allowed(&self) -> bool {
        self.stale_until.borrow().is_some_and(|until| Instant::now() < until)
    }

    pub fn has_contact(&self) -> bool {
        *self.contact.borrow() == Contact::Held
    }

    pub async fn barrier(&self) -> Result<(), Unavailable> {
        if self.is_cut_off() {
            return Err(self.trouble());
        }
        self.check_included()?;
        let began = Instant::now();
        timeout(BARRIER_TIMEOUT, self.consensus.barrier()).await.map_err(|_| {
            // If a quorum has answered, it is apply that takes so long.
            let has_quorum = self.consensus.quorum_heard().is_some_and(|heard| heard >= began);
            if has_quorum { Unavailable::Behind } else { Unavailable::NoQuorum }
        })?;
        // What it has just applied may have put it out.
        self.check_included()
    }

    pub fn check_ready(&self) -> Result<(), Unavailable> {
        if self.is_stale_allowed() { self.check_serving() } else { self.check_vouching() }?;
        if self.consensus.awaits_promotion() { Err(Unavailable::Joining) } else { Ok(()) }
    }

    pub fn check_serving(&self) -> Result<(), Unavailable> {
        match self.check_vouching() {
            Err(Unavailable::NoQuorum | Unavailable::Behind | Unavailable::Joining)
                if self.serves_stale() =>
            {
                Ok(())
            }
            other => other,
        }
    }

    pub async fn dismissal(&self, kind: ClientKind) -> Unavailable {
        let dismissed = self.dismiss.notified();
        if self.is_cut_off() && !self.serves_stale() {
            return self.trouble();
        }
        let cut_off = async {
            dismissed.await;
            sleep(DISMISSAL_SPREAD.mul_f64(rand::random())).await;
        };
        tokio::select! {
            () = cut_off => self.trouble(),
            () = self.draining.cancelled() => Unavailable::Draining,
            () = self.dismiss_one.notified(), if kind == ClientKind::Stream => Unavailable::Rebalancing,
        }
    }

    pub fn dismiss_oldest_stream(&self) {
        self.dismiss_one.notify_one();
    }

    /// Dismisses all clients while the node is excluded, for as long as it runs.
    pub async fn watch_exclusion(&self) {
        loop {
            sleep(EXCLUSION_CHECK_PAUSE).await;
            if self.check_included().is_err() {
                self.dismiss.notify_waiters();
            }
        }
    }

    pub fn begin_drain(&self) {
        self.draining.cancel();
    }

    /// Dismisses clients during an outage, and calls `on_contact` after each gap, however short.
    pub async fn watch(&self, on_contact: impl AsyncFn()) {
        let mut contact = self.contact.clone();
        loop {
            let seen = *contact.borrow_and_update();
            let Some(since) = seen.missing_since() else {
                on_contact().await;
                contact.changed().await.ok();
                continue;
            };
            if timeout_at(since + CUT_OFF_AFTER, contact.changed()).await.is_ok() {
                continue;
            }
            let answer = if self.serves_stale() { "serving stale copies" } else { "refusing reads" };
            let trouble = if self.is_behind() { "behind the cluster" } else { "no quorum" };
            if self.check_included().is_ok() {
                tracing::warn!("{trouble} for {CUT_OFF_AFTER:?}: refusing writes, and {answer}");
            }
            let mut interval = DISMISSAL_INTERVAL_MIN;
            loop {
                self.dismiss.notify_waiters();
                if timeout(interval, contact.changed()).await.is_ok() {
                    break;
                }
                interval = DISMISSAL_INTERVAL_MAX.min(interval * 2);
            }
            tracing::info!("in touch with a quorum");
        }
    }

    pub fn check_vouching(&self) -> Result<(), Unavailable> {
        let starting = matches!(*self.contact.borrow(), Contact::Seeking { .. });
        if self.draining.is_cancelled() {
            Err(Unavailable::Draining)
        } else if self.is_cut_off() || self.check_included().is_err() {
            Err(self.trouble())
        } else if starting {
            Err(Unavailable::Joining)
        } else {
            Ok(())
        }
    }

    fn trouble(&self) -> Unavailable {
        self.check_included().err().unwrap_or(if self.is_behind() {
            Unavailable::Behind
        } else {
            Unavailable::NoQuorum
        })
    }

    fn check_included(&self) -> Result<(), Unavailable> {
        self.consensus.exclusion().map_or(Ok(()), |cause| Err(Unavailable::Excluded(cause)))
    }

    /// For a node that is cut off: whether it knows that others can answer, and that its copy is old.
    fn is_behind(&self) -> bool {
        self.consensus.quorum_heard().is_some_and(|heard| heard.elapsed() < CUT_OFF_AFTER)
    }

    fn is_cut_off(&self) -> bool {
        self.contact.borrow().missing_since().is_some_and(|since| since.elapsed() >= CUT_OFF_AFTER)
    }
}
