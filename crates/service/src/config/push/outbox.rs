//! One client's listens, and its pending notifications.
//!
//! A notification names a key and has no content, so all changes to a key merge into one. An ack does not
//! prove that the client will fetch, as the Go SDK can lose a notification that it has acked. So a
//! notification is repeated, a bounded number of times, until the client is seen to hold the content.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use model::Revision;
use model::auth::Caller;
use model::config::{Change, ConfigKey, ListenRecord, Md5, RawKey};
use store::CHANGE_LOG;
use tokio::time::Instant;

use crate::config::dump::cache::ConfigCache;
use crate::config::push::recent_pollers::RecentPoller;
use crate::metrics::node::NodeMetrics;

const SENDS_MAX: u32 = 6;
const SENDS_MAX_ONCE_ACKED: u32 = 3;
/// The wait after the nth send is n times this.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Decides, just before each push, whether the listener may still read the config.
pub trait AccessFilter: Fn(&Caller, &ConfigKey) -> bool + Copy {}

impl<F: Fn(&Caller, &ConfigKey) -> bool + Copy> AccessFilter for F {}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notification {
    pub id: u64,
    pub key: RawKey,
}

#[derive(Default)]
pub struct Outbox {
    listens: HashMap<RawKey, ListenState>,
    pending: HashMap<RawKey, PendingPush>,
    /// The key of each pending push, by the id of its latest send.
    unacked: HashMap<u64, RawKey>,
    last_id: u64,
}

struct ListenState {
    caller: Caller,
    /// The md5 that the client last reported, or was last served.
    held: Option<Md5>,
    /// Whether `held` was compared behind a barrier.
    verified: bool,
}

struct PendingPush {
    due: Instant,
    sends: u32,
    acked: bool,
    last_id: Option<u64>,
    /// `None` if a comparison has found the client behind.
    cause: Option<Cause>,
}

#[derive(Clone, Copy)]
struct Cause {
    revision: Revision,
    published_ms: Option<u64>,
}

impl Outbox {
    pub fn len(&self) -> usize {
        self.listens.len()
    }

    pub fn pending_pushes(&self) -> usize {
        self.pending.len()
    }

    pub fn listens_to(&self, key: &RawKey) -> bool {
        self.listens.contains_key(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &RawKey> {
        self.listens.keys()
    }

    pub fn callers(&self) -> impl Iterator<Item = (&ConfigKey, &Caller)> {
        self.listens.iter().map(|(key, listener)| (key.key(), &listener.caller))
    }

    pub fn caller(&self, key: &RawKey) -> Option<&Caller> {
        self.listens.get(key).map(|listener| &listener.caller)
    }

    pub fn record(&self, key: &RawKey) -> Option<ListenRecord> {
        let ListenState { caller, held, .. } = self.listens.get(key)?;
        Some(ListenRecord { key: key.key().clone(), client_address: caller.client_address(), held: *held })
    }

    pub fn held(&self, key: &RawKey) -> Option<(&Caller, Option<Md5>)> {
        self.listens.get(key).map(|listener| (&listener.caller, listener.held))
    }

    /// Returns `None` unless the client has something to fetch.
    pub fn as_recent_poller(&self) -> Option<RecentPoller> {
        let caller = self.caller(self.pending.keys().next()?)?.clone();
        let held = self.listens.iter().map(|(key, listener)| (key.key().clone(), listener.held));
        Some(RecentPoller { caller, held: held.collect() })
    }

    /// Returns whether the listen is new.
    pub fn listen(&mut self, key: RawKey, held: Option<Md5>, caller: Caller) -> bool {
        self.listens.insert(key, ListenState { caller, held, verified: false }).is_none()
    }

    /// Returns whether there was such a listen.
    pub fn unlisten(&mut self, key: &RawKey) -> bool {
        self.clear_pending(key);
        self.listens.remove(key).is_some()
    }

    /// Releases the memory of ended listens, which no longer counts against any limit.
    pub fn shrink(&mut self) {
        let kept = 2 * self.listens.len();
        self.listens.shrink_to(kept);
        self.pending.shrink_to(kept);
        self.unacked.shrink_to(kept);
    }

    /// Records the answer to a listen that was compared behind a barrier.
    pub fn answered(&mut self, key: &RawKey, differs: bool, now: Instant) {
        let Some(listener) = self.listens.get_mut(key) else {
            return;
        };
        listener.verified = true;
        if differs {
            // The answer counts as the first send. The fetch that follows it may fail.
            let pending =
                PendingPush { due: now + RETRY_INTERVAL, sends: 1, acked: true, last_id: None, cause: None };
            self.pending.entry(key.clone()).or_insert(pending);
        } else {
            self.clear_pending(key);
        }
    }

    /// Records that the client was served a config. That can stop repeats but never a first send, as the
    /// application may have read the config directly, without the SDK's listener seeing it.
    pub fn served(&mut self, key: &RawKey, md5: Option<Md5>) {
        if let Some(listener) = self.listens.get_mut(key) {
            listener.held = md5;
        }
    }

    /// Queues a push if the change alters what this client is served, as on entering or leaving a variant.
    pub fn changed(&mut self, key: &RawKey, change: &Change, now: Instant) {
        if self
            .caller(key)
            .is_some_and(|caller| change.before.md5_for(caller) != change.after.md5_for(caller))
        {
            self.enqueue(
                key.clone(),
                Some(Cause { revision: change.revision, published_ms: change.published_ms }),
                now,
            );
        }
    }

    /// The listens that have not been compared behind a read barrier.
    pub fn unverified(&self) -> impl Iterator<Item = (&ConfigKey, &Caller, Option<Md5>)> {
        let unverified = self.listens.iter().filter(|(_, listener)| !listener.verified);
        unverified.map(|(key, listener)| (key.key(), &listener.caller, listener.held))
    }

    /// Compares the unverified listens, and queues pushes for those that are behind. Call it after a barrier.
    pub fn verify(&mut self, cache: &ConfigCache, removed: &HashSet<ConfigKey>, now: Instant) {
        let mut behind = Vec::new();
        for (key, listener) in self.listens.iter_mut().filter(|(_, listener)| !listener.verified) {
            let differs = differs(key.key(), listener.held, cache.md5(key.key(), &listener.caller), removed);
            listener.verified = differs.is_some();
            behind.extend((differs == Some(true)).then(|| key.clone()));
        }
        behind.into_iter().for_each(|key| self.enqueue(key, None, now));
    }

    pub fn acked(&mut self, id: u64, metrics: &NodeMetrics) {
        if let Some(pending) = self.unacked.remove(&id).and_then(|key| self.pending.get_mut(&key)) {
            pending.acked = true;
            metrics.push_acks.inc();
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.pending.values().map(|pending| pending.due).min()
    }

    /// Returns the notifications to send now. They count as sent from here on, so a change that comes while
    /// they are in flight gets a notification of its own.
    pub fn take_due(
        &mut self,
        cache: &ConfigCache,
        is_allowed: impl AccessFilter,
        metrics: &NodeMetrics,
        now: Instant,
    ) -> Vec<Notification> {
        let mut notifications = Vec::new();
        self.pending.retain(|key, pending| {
            if pending.due > now {
                return true;
            }
            pending.last_id.and_then(|id| self.unacked.remove(&id));
            let Some(listener) = self.listens.get(key).filter(|listener| is_allowed(&listener.caller, key.key())) else {
                return false;
            };
            let item = cache.get(key.key(), &listener.caller);
            let caught_up = pending.sends > 0 && listener.held == item.map(|item| item.md5);
            if caught_up || pending.sends >= if pending.acked { SENDS_MAX_ONCE_ACKED } else { SENDS_MAX } {
                metrics.nacos.pushes_given_up.inc_by((!caught_up && !pending.acked).into());
                return false;
            }
            if pending.sends > 0 {
                metrics.push_retries.inc();
            } else if let Some(published_ms) = pending.cause.and_then(|cause| cause.published_ms) {
                metrics.observe_push_delay(published_ms);
            }

            self.last_id += 1;
            pending.sends += 1;
            pending.due = now + RETRY_INTERVAL * pending.sends;
            pending.last_id = Some(self.last_id);
            self.unacked.insert(self.last_id, key.clone());
            notifications.push(Notification { id: self.last_id, key: key.clone() });
            let revision = pending.cause.map(|cause| cause.revision).or(item.map(|item| item.version.revision)).map(|revision| revision.0);
            tracing::debug!(target: CHANGE_LOG, revision, key = %key.key(), caller = ?listener.caller, sends = pending.sends, "pushing");
            true
        });
        notifications
    }

    fn enqueue(&mut self, key: RawKey, cause: Option<Cause>, now: Instant) {
        self.clear_pending(&key);
        self.pending.insert(key, PendingPush { due: now, sends: 0, acked: false, last_id: None, cause });
    }

    fn clear_pending(&mut self, key: &RawKey) {
        if let Some(id) = self.pending.remove(key).and_then(|pending| pending.last_id) {
            self.unacked.remove(&id);
        }
    }
}

/// Whether a client must fetch. Returns `None` if it holds an absent config that is not known to have been
/// `removed`. An SDK that fetched such a config would erase what may be the last copy.
pub fn differs(
    key: &ConfigKey,
    held: Option<Md5>,
    due: Option<Md5>,
    removed: &HashSet<ConfigKey>,
) -> Option<bool> {
    (held.is_none() || due.is_some() || removed.contains(key)).then_some(held != due)
}
