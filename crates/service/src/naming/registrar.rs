//! Commits the changes of this node's providers.
//!
//! A node has at most one update in the log at a time, and that is of bounded size. So its changes take effect in
//! order, and a storm of registrations cannot crowd out the writes of configs. The node asks for its lease only
//! when it has a change, so a cluster that serves configs alone has none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base::clock::MajorityClock;
use base::env::Env;
use model::naming::{
    Action, Cause, Change, LeaseId, NamingError, Owner, Registry, SessionId, apply_provisionally,
};
use model::{ApplyError, Principal};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::availability::{Availability, Freshness};
use crate::error::{ServiceError, Unavailable};
use crate::naming::cache::RegistryCache;
use crate::naming::liveness::Liveness;
use crate::naming::proposer::NamingProposer;
use crate::naming::queue::{ChangeQueue, QueuedChange};

/// Within the 3 s that SDKs wait.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(2700);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// Removing an instance is about as much work as applying a change of this size.
const REMOVAL_BYTES: usize = 512;

pub struct Registrar {
    pub(crate) env: Env,
    pub(crate) node: String,
    pub(crate) grace: Duration,
    pub(crate) clock: Arc<MajorityClock>,
    pub(crate) cache: Arc<RegistryCache>,
    pub(crate) liveness: Arc<Liveness>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) proposer: Arc<NamingProposer>,
    pub(crate) state: Mutex<RegistrarState>,
    pub(crate) wake: Notify,
}

#[derive(Default)]
pub struct RegistrarState {
    queue: ChangeQueue,
    /// Cancelled when the current or the next lease expires.
    lease_end: CancellationToken,
    provisional: Option<Provisional>,
}

/// The node has acknowledged changes without a quorum, and serves a registry that includes them.
struct Provisional {
    /// The committed registry that it began with.
    base: Registry,
    /// Once the queue has passed this mark, the committed registry has caught up with the provisional one.
    ends_at: Option<u64>,
}

/// The session that a change belongs to.
pub struct InSession<'a> {
    /// The token that the session began with.
    pub lease_end: &'a CancellationToken,
    pub is_first_change: bool,
}

/// The result of a change that is queued. It is `None` if the change was taken provisionally.
pub struct Receipt(Option<oneshot::Receiver<Result<(), NamingError>>>);

impl Receipt {
    pub async fn result(self, since: Instant) -> Result<(), ServiceError> {
        let Some(result) = self.0 else {
            return Ok(());
        };
        match timeout_at(since + ANSWER_TIMEOUT, result).await {
            Ok(Ok(result)) => Ok(result?),
            _ => Err(ServiceError::UnknownOutcome),
        }
    }
}

impl Registrar {
    /// A session that begins now ends when this token is cancelled.
    pub fn lease_end(&self) -> CancellationToken {
        self.state.lock().lease_end.clone()
    }

    pub fn queued(&self) -> usize {
        self.state.lock().queue.len()
    }

    /// Whether applications may start and stop here although nothing can be committed.
    pub fn takes_provisional_changes(&self) -> bool {
        !self.availability.has_quorum() && self.availability.serves_stale()
    }

    /// Queues a client's change.
    pub fn submit(&self, change: Change, session: Option<InSession>) -> Result<Receipt, ServiceError> {
        let is_durable = match &change {
            Change::Register { instance, .. } => !instance.is_ephemeral,
            Change::Deregister { is_ephemeral, .. } => !is_ephemeral,
            _ => false,
        };
        let (is_provisional, mut state) = (self.takes_provisional_changes(), self.state.lock());
        if session.as_ref().is_some_and(|session| session.lease_end.is_cancelled()) {
            return Err(Unavailable::SessionEnded.into());
        } else if state.queue.is_full() {
            return Err(Unavailable::Overloaded.into());
        } else if is_provisional && is_durable {
            return Err(Unavailable::NoQuorum.into());
        } else if is_provisional {
            self.take_provisionally(&mut state, std::slice::from_ref(&change))?;
        }
        let (sender, result) = (!is_provisional).then(oneshot::channel).unzip();
        let is_first = session.is_some_and(|session| session.is_first_change);
        state.queue.push(QueuedChange { result: sender, is_first, ..QueuedChange::new(change) });
        self.wake.notify_one();
        Ok(Receipt(result))
    }

    /// Queues a change that the node itself makes to a session. It is never refused.
    pub fn submit_own(&self, change: Change, lease_end: &CancellationToken) {
        let session =
            self.liveness.lease().zip(change.session()).map(|(lease, number)| SessionId { lease, number });
        let held = |all: &Registry| Some(all.session(session?)?.held.len());
        let removals = matches!(change, Change::End { .. }).then(|| self.cache.read(Freshness::Fresh, held));
        let bytes = change.bytes() + REMOVAL_BYTES * removals.flatten().unwrap_or(0);
        let mut state = self.state.lock();
        if !lease_end.is_cancelled() {
            state.queue.push(QueuedChange { bytes, ..QueuedChange::new(change) });
            self.wake.notify_one();
        }
    }

    /// Ends those of the `closed` sessions whose providers have registered all their instances again, and returns
    /// them. Without a quorum no grace period ends, and each reconnection would otherwise add to the queue.
    pub fn end_superseded(&self, closed: impl Iterator<Item = u64>) -> BTreeSet<u64> {
        let mut state = self.state.lock();
        let Some(provisional) = state.provisional.as_ref().filter(|_| self.takes_provisional_changes())
        else {
            return BTreeSet::new();
        };
        let (lease, served) =
            (self.provisional_lease(&provisional.base), self.cache.read(Freshness::Stale, Registry::clone));
        let is_superseded = |number: &u64| {
            let id = SessionId { lease, number: *number };
            let is_displaced = |(service, key): &(_, _)| {
                served
                    .entry(service, key)
                    .and_then(|entry| entry.of(Owner::Session(id)))
                    .is_some_and(|one| one.is_displaced)
            };
            served.session(id).is_some_and(|session| session.held.iter().all(is_displaced))
        };
        let ended: BTreeSet<_> = closed.filter(is_superseded).collect();
        if !ended.is_empty() {
            let ends = ended.iter().map(|&session| Change::End { session, cause: Cause::NoReconnection });
            self.take_provisionally(&mut state, &ends.collect::<Vec<_>>()).ok();
            state.queue.cancel_sessions(&ended);
        }
        ended
    }

    /// It never returns.
    pub async fn run(&self) {
        loop {
            while self.queued() == 0 {
                self.wake.notified().await;
            }
            let lease = self.obtain_lease().await;
            self.commit_updates(lease).await;
            tracing::warn!("this node's lease has expired, so its providers must connect and register again");
            self.liveness.set_lease(None);
            let mut state = self.state.lock();
            std::mem::take(&mut state.lease_end).cancel();
            state.queue.drop_for_expiry();
            // The new stamps may have been dropped too.
            state.provisional.iter_mut().for_each(|provisional| provisional.ends_at = None);
            self.settle(&mut state);
        }
    }

    /// A grant whose outcome is unknown may land at any time, so each attempt has an id of its own.
    async fn obtain_lease(&self) -> LeaseId {
        loop {
            let lease = LeaseId(self.env.random_u64());
            self.liveness.set_lease(Some(lease));
            if self.propose(Action::Grant { lease, node: self.node.clone() }).await.is_ok() {
                return lease;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Returns when the lease has expired.
    async fn commit_updates(&self, lease: LeaseId) {
        for sequence in 1.. {
            let mut update = tokio::select! {
                biased;
                () = self.cache.wait_for_expiry(lease) => return,
                update = self.next_update() => update,
                // The leader cannot reach this node, so an empty update renews the lease. If that fails too, it
                // leaves this node behind its cluster, and so makes it disconnect its clients in time.
                () = self.liveness.wait_until_unrenewed_for(self.grace / 3) => Vec::new(),
            };
            let Some(refusals) = self.commit(lease, sequence, &mut update).await else {
                return;
            };
            self.liveness.set_lease(Some(lease));
            self.settle(&mut self.state.lock());
            let mut results: Vec<_> = update.into_iter().map(|one| one.result).collect();
            for (position, refusal) in refusals {
                results
                    .get_mut(position as usize)
                    .and_then(Option::take)
                    .map(|result| result.send(Err(refusal)));
            }
            results.into_iter().flatten().for_each(|result| _ = result.send(Ok(())));
        }
    }

    async fn next_update(&self) -> Vec<QueuedChange> {
        loop {
            let update = self.state.lock().queue.take_update();
            if !update.is_empty() {
                return update;
            }
            self.wake.notified().await;
        }
    }

    /// Returns the changes that were refused, or `None` if the lease has expired.
    async fn commit(
        &self,
        lease: LeaseId,
        sequence: u64,
        update: &mut [QueuedChange],
    ) -> Option<Vec<(u32, NamingError)>> {
        loop {
            let changes = update.iter().map(|one| one.change.clone()).collect();
            let is_too_large = match self.propose(Action::Update { lease, sequence, changes }).await {
                Ok(()) => return Some(Vec::new()),
                Err(ServiceError::Refused(ApplyError::Naming(NamingError::Changes(refusals)))) => {
                    return Some(refusals);
                }
                Err(ServiceError::Refused(_)) => return None,
                Err(ServiceError::Invalid(_) | ServiceError::Unavailable(Unavailable::DiskLow)) => true,
                Err(_) => false,
            };
            sleep(RETRY_INTERVAL).await;
            // A change that the log does not take must not hold up all later ones.
            for one in update.iter_mut().filter(|one| one.is_abandoned() || (is_too_large && one.is_large()))
            {
                *one = QueuedChange::new(Change::Abandoned);
            }
        }
    }

    async fn propose(&self, action: Action) -> Result<(), ServiceError> {
        self.proposer.propose(Principal::Trusted, action, Instant::now()).await
    }

    fn take_provisionally(&self, state: &mut RegistrarState, changes: &[Change]) -> Result<(), NamingError> {
        let mut registry = self.cache.read(Freshness::Stale, Registry::clone);
        let base =
            state.provisional.as_ref().map_or_else(|| registry.clone(), |earlier| earlier.base.clone());
        // With a later stamp, a subscriber that moves on to a node with a quorum would ignore that node's list.
        // So a clock that no majority has confirmed is not used, and each stamp then only rises by one.
        let time_ms = self
            .clock
            .agreed_ms()
            .unwrap_or(0)
            .saturating_sub(self.availability.time_without_quorum().as_millis() as u64);
        for change in changes {
            apply_provisionally(
                &mut registry,
                self.provisional_lease(&base),
                change,
                time_ms,
                self.proposer.limits,
            )?;
        }
        state.provisional = Some(Provisional { base, ends_at: None });
        self.cache.set_provisional(Some(registry));
        Ok(())
    }

    /// Until a lease is granted its id changes with each attempt, and no session has been committed under it.
    fn provisional_lease(&self, base: &Registry) -> LeaseId {
        self.liveness.lease().filter(|id| base.leases.contains_key(id)).unwrap_or_default()
    }

    /// Goes back to serving the committed registry, once that has all the provisional changes and higher stamps.
    fn settle(&self, RegistrarState { queue, provisional, .. }: &mut RegistrarState) {
        let Some(Provisional { base, ends_at }) = provisional else {
            return;
        };
        let end = *ends_at.get_or_insert_with(|| {
            let served = self.cache.read(Freshness::Stale, Registry::clone);
            for service in base.changed_services(&served).map(|difference| difference.key) {
                let above_ms = served.stamp_ms(service);
                queue.push(QueuedChange::new(Change::Restamp { service: service.clone(), above_ms }));
            }
            queue.end()
        });
        if queue.has_passed(end) {
            *provisional = None;
            self.cache.set_provisional(None);
        }
    }
}
