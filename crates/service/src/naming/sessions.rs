//! The connections that may hold instances, and when those instances go.
//!
//! A client that closes its connection or falls silent loses its instances at once. But if the node has ended the
//! connection, or has given the client a reason to end it, that proves nothing about the client. Its instances then
//! stay for a grace period, in which it can register them again on any node.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::planted::Bug;
use model::naming::{Cause, Change, ClientInfo, ServiceKey};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::availability::Availability;
use crate::error::{ServiceError, Unavailable};
use crate::naming::liveness::Liveness;
use crate::naming::registrar::{InSession, Receipt, Registrar};

const GRACE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// How a connection has ended, if it was not the node that ended it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    ByClient,
    /// A proxy has closed it, perhaps for reasons of its own. A live client registers again within this time.
    ByProxy(Duration),
    Silent,
}

pub struct Sessions {
    pub(crate) env: Env,
    pub(crate) grace: Duration,
    pub(crate) liveness: Arc<Liveness>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) registrar: Arc<Registrar>,
    pub(crate) open: Mutex<HashMap<u64, Arc<SessionState>>>,
    pub(crate) in_grace: Mutex<BTreeMap<u64, Grace>>,
}

pub struct Grace {
    began: Instant,
    span: Duration,
    cause: Cause,
    lease_end: CancellationToken,
}

#[derive(Default)]
pub struct SessionState {
    progress: Mutex<Progress>,
    is_displaced: Notify,
}

#[derive(Default)]
struct Progress {
    has_registered: bool,
    has_ended: bool,
    last_failure: Option<Instant>,
    /// The services in which another client has taken over an address of this one.
    displaced: BTreeSet<ServiceKey>,
    /// Those for which the client has been asked whether it is alive.
    probed: BTreeSet<ServiceKey>,
}

impl Sessions {
    pub fn open(self: &Arc<Self>, client: Arc<ClientInfo>) -> ProviderSession {
        let (number, state) = (self.env.random_u64(), Arc::<SessionState>::default());
        self.open.lock().insert(number, state.clone());
        let lease_end = self.registrar.lease_end();
        ProviderSession { number, client, opened: Instant::now(), lease_end, state, sessions: self.clone() }
    }

    pub fn count_in_grace(&self) -> usize {
        self.in_grace.lock().len()
    }

    /// Has the session's client probed, if it is still connected.
    pub fn displaced(&self, number: u64, service: &ServiceKey) {
        if let Some(state) = self.open.lock().get(&number) {
            state.progress.lock().displaced.insert(service.clone());
            state.is_displaced.notify_one();
        }
    }

    /// Ends the sessions whose grace period is over. After an outage or a pause, each gets a whole period again.
    /// It never returns.
    pub async fn run_grace_timer(&self) {
        loop {
            sleep(GRACE_CHECK_INTERVAL).await;
            self.end_superseded();
            let uptime = self.liveness.uptime();
            let is_over = |grace: &Grace| match grace.began.elapsed() {
                elapsed if elapsed <= uptime => elapsed >= grace.span,
                _ => uptime >= self.grace,
            };
            let over: Vec<_> = self.in_grace.lock().extract_if(.., |_, grace| is_over(grace)).collect();
            for (session, Grace { cause, lease_end, .. }) in over {
                self.registrar.submit_own(Change::End { session, cause }, &lease_end);
            }
        }
    }

    fn end_superseded(&self) {
        let mut in_grace = self.in_grace.lock();
        for session in self.registrar.end_superseded(in_grace.keys().copied()) {
            in_grace.remove(&session);
        }
    }
}

/// One connection's hold on its instances. Dropping it without [`Self::close`] begins the grace period.
pub struct ProviderSession {
    pub(crate) number: u64,
    pub(crate) client: Arc<ClientInfo>,
    opened: Instant,
    lease_end: CancellationToken,
    state: Arc<SessionState>,
    sessions: Arc<Sessions>,
}

impl ProviderSession {
    /// Returns when the connection must be ended, as only that makes an SDK register again.
    pub async fn expired(&self) -> Unavailable {
        self.lease_end.cancelled().await;
        Unavailable::SessionEnded
    }

    /// Returns when the client must be asked whether it is alive. It is safe to cancel.
    pub async fn probe_due(&self) {
        self.state.is_displaced.notified().await;
        let Progress { displaced, probed, .. } = &mut *self.state.progress.lock();
        probed.append(displaced);
    }

    pub fn probe_answered(&self) {
        let mut progress = self.state.progress.lock();
        for service in std::mem::take(&mut progress.probed).into_iter().filter(|_| !progress.has_ended) {
            self.sessions
                .registrar
                .submit_own(Change::Confirm { session: self.number, service }, &self.lease_end);
        }
    }

    /// Records that a call has failed for a reason that may make the client try another node.
    pub fn call_failed(&self) {
        self.state.progress.lock().last_failure = Some(Instant::now());
    }

    /// Only the first call has an effect. `None` means that the node has ended the connection.
    pub fn close(&self, closing: Option<Closing>) {
        let Sessions { grace, liveness, availability, registrar, open, in_grace, .. } = &*self.sessions;
        open.lock().remove(&self.number);
        let mut progress = self.state.progress.lock();
        if std::mem::replace(&mut progress.has_ended, true) || !progress.has_registered {
            return;
        }
        let may_be_moving = liveness.may_be_moving(availability, self.opened, progress.last_failure);
        let (span, cause) = match closing.filter(|_| !may_be_moving) {
            Some(Closing::ByClient) => (Duration::ZERO, Cause::ConnectionClosed),
            Some(Closing::ByProxy(span)) => (span.min(*grace), Cause::ConnectionClosed),
            Some(Closing::Silent) => (Duration::ZERO, Cause::ConnectionSilent),
            None => (*grace, Cause::NoReconnection),
        };
        if span.is_zero() || Bug::NoGrace.is_planted() {
            registrar.submit_own(Change::End { session: self.number, cause }, &self.lease_end);
        } else if !Bug::EndlessGrace.is_planted() {
            let grace = Grace { began: Instant::now(), span, cause, lease_end: self.lease_end.clone() };
            in_grace.lock().insert(self.number, grace);
        }
    }

    /// The lock keeps a change from being queued after the session's end.
    pub(crate) fn submit(&self, change: Change) -> Result<Receipt, ServiceError> {
        let mut progress = self.state.progress.lock();
        if progress.has_ended {
            return Err(Unavailable::SessionEnded.into());
        }
        let registers = change.registered().is_some();
        let session =
            InSession { lease_end: &self.lease_end, is_first_change: registers && !progress.has_registered };
        progress.has_registered |= registers;
        self.sessions.registrar.submit(change, Some(session))
    }
}

impl Drop for ProviderSession {
    fn drop(&mut self) {
        self.close(None);
    }
}
