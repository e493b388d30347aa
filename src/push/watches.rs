//! One client's watches on patterns of keys. They tell of configs that appear and disappear.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::room::Share;
use super::{MayHear, TooManyListens};
use crate::domain::{Caller, ConfigKey, KeyPattern};
use crate::dump::Cache;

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
        "the pattern matches over {} configs, and only that many are reported; narrow it",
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
pub struct Presence {
    pub key: ConfigKey,
    pub exists: bool,
}

/// Where the configs that match a watch differ from those that the client knows of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub watch: Arc<str>,
    pub occasion: Occasion,
    pub configs: Vec<Presence>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// The client waits to hear of this one, even if it is empty.
    Start,
    Renewal,
    Change,
}

#[derive(Default)]
pub struct Watches(HashMap<Arc<str>, State>);

struct State {
    caller: Caller,
    pattern: KeyPattern,
    known: HashSet<ConfigKey>,
    /// Keys of which `known` may be wrong.
    doubtful: BTreeSet<ConfigKey>,
    /// `None` until a barrier has vouched for the cache.
    occasion: Option<Occasion>,
    /// For the most keys that it has had since it was last renewed.
    share: Share,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a watch or renews it. It reports nothing until [`Self::compare`].
    pub fn add(
        &mut self,
        caller: Caller,
        Watch { name, pattern }: Watch,
        known: HashSet<ConfigKey>,
        mut share: Share,
    ) -> Result<(), WatchLimit> {
        self.0.remove(&name);
        if self.0.len() == WatchLimit::PATTERNS_MAX {
            return Err(WatchLimit::Patterns);
        }
        let known: HashSet<_> =
            known.into_iter().filter(|key| pattern.matches(key)).take(WatchLimit::MATCHES_MAX).collect();
        share.add(known.iter().map(ConfigKey::joined).chain([&*name]))?;
        let doubtful = known.iter().cloned().collect();
        self.0.insert(name, State { caller, pattern, known, doubtful, occasion: None, share });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// `matches` must have been read behind a barrier, after the watch was added.
    pub fn compare(
        &mut self,
        name: &str,
        matches: Vec<ConfigKey>,
        occasion: Occasion,
    ) -> Result<(), WatchLimit> {
        if let Some(state) = self.0.get_mut(name) {
            state
                .share
                .add(matches.iter().filter(|key| !state.known.contains(key)).map(ConfigKey::joined))?;
            state.doubtful.extend(matches);
            state.occasion = Some(occasion);
        }
        Ok(())
    }

    /// A key that comes and goes before the client is told leaves no trace.
    pub fn changed(&mut self, Presence { key, exists }: &Presence) {
        for state in self.0.values_mut().filter(|state| state.pattern.matches(key)) {
            if state.known.contains(key) == *exists {
                state.doubtful.remove(key);
            } else if !exists || state.make_room_for(key) {
                state.doubtful.insert(key.clone());
            }
        }
    }

    pub fn take_differences(&mut self, cache: &Cache, may_hear: impl MayHear) -> Vec<Difference> {
        let differences = self.0.iter_mut().filter_map(|(name, state)| {
            let occasion = std::mem::replace(state.occasion.as_mut()?, Occasion::Change);
            let configs = state.settle(cache, may_hear);
            (occasion == Occasion::Start || !configs.is_empty()).then(|| Difference {
                watch: name.clone(),
                occasion,
                configs,
            })
        });
        differences.collect()
    }
}

impl State {
    /// A key that finds no room is reported when the client renews the watch.
    fn make_room_for(&mut self, key: &ConfigKey) -> bool {
        let keys = self.known.len() + self.doubtful.len();
        keys < 2 * WatchLimit::MATCHES_MAX
            && (keys + 1 < self.share.len() || self.share.add([key.joined()]).is_ok())
    }
    fn settle(&mut self, cache: &Cache, may_hear: impl MayHear) -> Vec<Presence> {
        let doubtful =
            std::mem::take(&mut self.doubtful).into_iter().filter(|key| may_hear(&self.caller, key));
        let actual = doubtful.map(|key| Presence { exists: cache.has_formal(&key), key });
        let is_news = |Presence { key, exists }: &Presence| match exists {
            true => self.known.len() < WatchLimit::MATCHES_MAX && self.known.insert(key.clone()),
            false => self.known.remove(key),
        };
        actual.filter(is_news).collect()
    }
}
