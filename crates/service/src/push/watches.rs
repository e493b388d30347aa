//! One client's fuzzy watches, which report the configs or services that appear or disappear under a key pattern.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use model::auth::Caller;
use model::config::{ConfigKey, Key, KeyPattern};

use crate::push::quota::{ListenPermit, TooManyListens};

/// A pattern, and the client's own name for it.
#[derive(Debug, Clone)]
pub struct Watch {
    pub name: Arc<str>,
    pub pattern: KeyPattern,
}

#[derive(Debug, thiserror::Error)]
pub enum WatchLimit {
    #[error("one connection can watch at most {} patterns; cancel some", Self::PATTERNS_MAX)]
    Patterns,
    #[error(
        "the pattern matches over {} configs or services, and only that many are reported; narrow it",
        Self::MATCHES_MAX
    )]
    Matches,
    #[error(transparent)]
    Node(#[from] TooManyListens),
}

impl WatchLimit {
    const PATTERNS_MAX: usize = 100;
    pub const MATCHES_MAX: usize = 10_000;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyEvent<K = ConfigKey> {
    pub key: K,
    pub exists: bool,
}

/// Where the keys that match a watch differ from those that the client knows of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WatchDelta<K = ConfigKey> {
    pub watch: Arc<str>,
    pub kind: SyncKind,
    pub events: Vec<KeyEvent<K>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncKind {
    /// The initial sync. The client waits for it, so it is sent even if it is empty.
    Start,
    Renewal,
    Change,
}

pub struct Watches<K>(HashMap<Arc<str>, WatchState<K>>);

impl<K> Default for Watches<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

struct WatchState<K> {
    caller: Caller,
    pattern: KeyPattern,
    known: HashSet<K>,
    /// The keys for which `known` may be wrong.
    unconfirmed: BTreeSet<K>,
    /// `None` until the matches have been read behind a read barrier.
    kind: Option<SyncKind>,
    /// Covers the most keys that the watch has had since it was last renewed.
    permit: ListenPermit,
}

impl<K: Key + Clone + Ord + Hash> Watches<K> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a watch or renews it. It reports nothing until [`Self::compare`].
    pub fn add(
        &mut self,
        caller: Caller,
        Watch { name, pattern }: Watch,
        known: HashSet<K>,
        mut permit: ListenPermit,
    ) -> Result<(), WatchLimit> {
        self.0.remove(&name);
        if self.0.len() == WatchLimit::PATTERNS_MAX {
            return Err(WatchLimit::Patterns);
        }
        let known: HashSet<_> =
            known.into_iter().filter(|key| pattern.matches(key)).take(WatchLimit::MATCHES_MAX).collect();
        permit.add(known.iter().map(K::joined).chain([&*name]))?;
        let unconfirmed = known.iter().cloned().collect();
        self.0.insert(name, WatchState { caller, pattern, known, unconfirmed, kind: None, permit });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// `matches` must have been read behind a barrier, after the watch was added.
    pub fn compare(&mut self, name: &str, matches: Vec<K>, kind: SyncKind) -> Result<(), WatchLimit> {
        if let Some(state) = self.0.get_mut(name) {
            state.permit.add(matches.iter().filter(|key| !state.known.contains(key)).map(K::joined))?;
            state.unconfirmed.extend(matches);
            state.kind = Some(kind);
        }
        Ok(())
    }

    /// A key that is created and removed between two pushes is not reported.
    pub fn changed(&mut self, KeyEvent { key, exists }: &KeyEvent<K>) {
        for state in self.0.values_mut().filter(|state| state.pattern.matches(key)) {
            if state.known.contains(key) == *exists {
                state.unconfirmed.remove(key);
            } else if !exists || state.reserve_for(key) {
                state.unconfirmed.insert(key.clone());
            }
        }
    }

    pub fn take_deltas(
        &mut self,
        exists: impl Fn(&K) -> bool,
        is_allowed: impl Fn(&Caller, &K) -> bool,
    ) -> Vec<WatchDelta<K>> {
        let deltas = self.0.iter_mut().filter_map(|(name, state)| {
            let kind = std::mem::replace(state.kind.as_mut()?, SyncKind::Change);
            let events = state.take_events(&exists, &is_allowed);
            (kind == SyncKind::Start || !events.is_empty()).then(|| WatchDelta {
                watch: name.clone(),
                kind,
                events,
            })
        });
        deltas.collect()
    }
}

impl<K: Key + Clone + Ord + Hash> WatchState<K> {
    /// A key that exceeds the quota is reported when the client renews the watch.
    fn reserve_for(&mut self, key: &K) -> bool {
        let keys = self.known.len() + self.unconfirmed.len();
        keys < 2 * WatchLimit::MATCHES_MAX
            && (keys + 1 < self.permit.len() || self.permit.add([key.joined()]).is_ok())
    }

    fn take_events(
        &mut self,
        exists: impl Fn(&K) -> bool,
        is_allowed: impl Fn(&Caller, &K) -> bool,
    ) -> Vec<KeyEvent<K>> {
        let unconfirmed =
            std::mem::take(&mut self.unconfirmed).into_iter().filter(|key| is_allowed(&self.caller, key));
        let actual = unconfirmed.map(|key| KeyEvent { exists: exists(&key), key });
        let is_change = |KeyEvent { key, exists }: &KeyEvent<K>| match exists {
            true => self.known.len() < WatchLimit::MATCHES_MAX && self.known.insert(key.clone()),
            false => self.known.remove(key),
        };
        actual.filter(is_change).collect()
    }
}
