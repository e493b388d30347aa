//! One client's listens, and the notices that it is owed.
//!
//! A notice names a key and no content, so all changes to a key merge into one. An ack does not
//! prove that the client will fetch, as the Go SDK can lose a notice that it has acked. So a notice
//! is repeated until the client is seen to hold the content, or a bound is reached.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::MayHear;
use super::absentees::Absentee;
use crate::domain::{Caller, Change, ConfigKey, ListenRecord, Md5, Revision, SpelledKey};
use crate::dump::Cache;
use crate::metrics::{CHANGE_LOG, METRICS};

const SENDS_MAX: u32 = 6;
const SENDS_MAX_ONCE_ACKED: u32 = 3;
/// The pause after the nth send is n times this.
const REPEAT_PAUSE: Duration = Duration::from_secs(2);

/// Tells a client that a config has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    pub id: u64,
    pub key: SpelledKey,
}

#[derive(Default)]
pub struct Inbox {
    listens: HashMap<SpelledKey, Listener>,
    owed: HashMap<SpelledKey, Owed>,
    /// The latest send of each owed notice, by its id.
    unacked: HashMap<u64, SpelledKey>,
    last_id: u64,
}

struct Listener {
    caller: Caller,
    /// What the client last said it has, or was last served.
    held: Option<Md5>,
    /// Whether `held` was compared behind a barrier.
    verified: bool,
}

struct Owed {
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

impl Inbox {
    pub fn len(&self) -> usize {
        self.listens.len()
    }

    pub fn notices_owed(&self) -> usize {
        self.owed.len()
    }

    pub fn listens_to(&self, key: &SpelledKey) -> bool {
        self.listens.contains_key(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &SpelledKey> {
        self.listens.keys()
    }

    pub fn callers(&self) -> impl Iterator<Item = (&ConfigKey, &Caller)> {
        self.listens.iter().map(|(key, listener)| (key.key(), &listener.caller))
    }

    pub fn caller(&self, key: &SpelledKey) -> Option<&Caller> {
        self.listens.get(key).map(|listener| &listener.caller)
    }

    pub fn record(&self, key: &SpelledKey) -> Option<ListenRecord> {
        let Listener { caller, held, .. } = self.listens.get(key)?;
        Some(ListenRecord { key: key.key().clone(), client_address: caller.client_address(), held: *held })
    }

    pub fn held(&self, key: &SpelledKey) -> Option<(&Caller, Option<Md5>)> {
        self.listens.get(key).map(|listener| (&listener.caller, listener.held))
    }

    /// `None` unless the client has something to fetch.
    pub fn as_absentee(&self) -> Option<Absentee> {
        let caller = self.caller(self.owed.keys().next()?)?.clone();
        let held = self.listens.iter().map(|(key, listener)| (key.key().clone(), listener.held));
        Some(Absentee { caller, held: held.collect() })
    }

    /// Returns whether the listen is new.
    pub fn listen(&mut self, key: SpelledKey, held: Option<Md5>, caller: Caller) -> bool {
        self.listens.insert(key, Listener { caller, held, verified: false }).is_none()
    }

    /// Returns whether there was such a listen.
    pub fn unlisten(&mut self, key: &SpelledKey) -> bool {
        self.settle(key);
        self.listens.remove(key).is_some()
    }

    /// Frees the tables of listens that have ended, which no longer count against any bound.
    pub fn shrink(&mut self) {
        let kept = 2 * self.listens.len();
        self.listens.shrink_to(kept);
        self.owed.shrink_to(kept);
        self.unacked.shrink_to(kept);
    }

    /// Records the answer to a listen that was compared behind a barrier.
    pub fn answered(&mut self, key: &SpelledKey, differs: bool, now: Instant) {
        let Some(listener) = self.listens.get_mut(key) else {
            return;
        };
        listener.verified = true;
        if differs {
            // The answer counts as the first send. The fetch that follows it may fail.
            let owed = Owed { due: now + REPEAT_PAUSE, sends: 1, acked: true, last_id: None, cause: None };
            self.owed.entry(key.clone()).or_insert(owed);
        } else {
            self.settle(key);
        }
    }

    /// Records that the client was served a config. That can stop repeats but never a first send,
    /// as the application may have asked by itself, unknown to the SDK's listener.
    pub fn served(&mut self, key: &SpelledKey, md5: Option<Md5>) {
        if let Some(listener) = self.listens.get_mut(key) {
            listener.held = md5;
        }
    }

    /// A notice is owed if this client is now served other content, as on entering or leaving a variant.
    pub fn changed(&mut self, key: &SpelledKey, change: &Change, now: Instant) {
        if self
            .caller(key)
            .is_some_and(|caller| change.before.md5_for(caller) != change.after.md5_for(caller))
        {
            self.owe(
                key.clone(),
                Some(Cause { revision: change.revision, published_ms: change.published_ms }),
                now,
            );
        }
    }

    /// What each client holds of the listens that no barrier has vouched for.
    pub fn unverified(&self) -> impl Iterator<Item = (&ConfigKey, &Caller, Option<Md5>)> {
        let unverified = self.listens.iter().filter(|(_, listener)| !listener.verified);
        unverified.map(|(key, listener)| (key.key(), &listener.caller, listener.held))
    }

    /// Compares those. The cache must be fresh.
    pub fn verify(&mut self, cache: &Cache, removed: &HashSet<ConfigKey>, now: Instant) {
        let mut behind = Vec::new();
        for (key, listener) in self.listens.iter_mut().filter(|(_, listener)| !listener.verified) {
            let differs = differs(key.key(), listener.held, cache.md5(key.key(), &listener.caller), removed);
            listener.verified = differs.is_some();
            behind.extend((differs == Some(true)).then(|| key.clone()));
        }
        behind.into_iter().for_each(|key| self.owe(key, None, now));
    }

    pub fn acked(&mut self, id: u64) {
        if let Some(owed) = self.unacked.remove(&id).and_then(|key| self.owed.get_mut(&key)) {
            owed.acked = true;
            METRICS.push_acks.inc();
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.owed.values().map(|owed| owed.due).min()
    }

    /// The notices to send now. They count as sent from here on, so a change that comes while they
    /// are on their way gets a notice of its own.
    pub fn take_due(&mut self, cache: &Cache, may_hear: impl MayHear, now: Instant) -> Vec<Notice> {
        let mut notices = Vec::new();
        self.owed.retain(|key, owed| {
            if owed.due > now {
                return true;
            }
            owed.last_id.and_then(|id| self.unacked.remove(&id));
            let Some(listener) = self.listens.get(key).filter(|listener| may_hear(&listener.caller, key.key())) else {
                return false;
            };
            let item = cache.get(key.key(), &listener.caller);
            let caught_up = owed.sends > 0 && listener.held == item.map(|item| item.md5);
            if caught_up || owed.sends >= if owed.acked { SENDS_MAX_ONCE_ACKED } else { SENDS_MAX } {
                METRICS.nacos.notices_given_up.inc_by((!caught_up && !owed.acked).into());
                return false;
            }
            if owed.sends > 0 {
                METRICS.push_retries.inc();
            } else if let Some(published_ms) = owed.cause.and_then(|cause| cause.published_ms) {
                METRICS.push_delay_seconds.observe_since(published_ms);
            }

            self.last_id += 1;
            owed.sends += 1;
            owed.due = now + REPEAT_PAUSE * owed.sends;
            owed.last_id = Some(self.last_id);
            self.unacked.insert(self.last_id, key.clone());
            notices.push(Notice { id: self.last_id, key: key.clone() });
            let revision = owed.cause.map(|cause| cause.revision).or(item.map(|item| item.version.revision)).map(|revision| revision.0);
            tracing::debug!(target: CHANGE_LOG, revision, key = %key.key(), caller = ?listener.caller, sends = owed.sends, "pushing");
            true
        });
        notices
    }

    fn owe(&mut self, key: SpelledKey, cause: Option<Cause>, now: Instant) {
        self.settle(&key);
        self.owed.insert(key, Owed { due: now, sends: 0, acked: false, last_id: None, cause });
    }

    fn settle(&mut self, key: &SpelledKey) {
        if let Some(id) = self.owed.remove(key).and_then(|owed| owed.last_id) {
            self.unacked.remove(&id);
        }
    }
}

/// Whether a client must fetch. `None` if it holds an absent config that is not known to have been `removed`:
/// told to fetch that, an SDK would erase what may be the last copy.
pub fn differs(
    key: &ConfigKey,
    held: Option<Md5>,
    due: Option<Md5>,
    removed: &HashSet<ConfigKey>,
) -> Option<bool> {
    (held.is_none() || due.is_some() || removed.contains(key)).then_some(held != due)
}
