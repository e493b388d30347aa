use std::collections::{HashMap, HashSet};
use std::io;

use parking_lot::RwLock;

use crate::domain::{
    Caller, Change, ChangeSink, Config, ConfigKey, ConfigType, Editions, Md5, VariantName, Version,
};
use crate::storage::{Database, View};

/// Enough of a config to answer a listen without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheItem {
    pub md5: Md5,
    pub config_type: ConfigType,
    pub version: Version,
    pub time_ms: u64,
}

impl From<&Config> for CacheItem {
    fn from(config: &Config) -> Self {
        Self {
            md5: config.md5,
            config_type: config.config_type,
            version: config.version,
            time_ms: config.origin.time_ms,
        }
    }
}

/// A [`CacheItem`] for every config and variant.
#[derive(Default)]
pub struct Cache(RwLock<Items>);

#[derive(Default)]
struct Items {
    by_key: HashMap<ConfigKey, Editions<CacheItem>>,
    /// The keys that have formal content.
    configs: usize,
}

impl Cache {
    pub fn load(view: &View) -> io::Result<Self> {
        let mut items = Items::default();
        for found in view.all_editions() {
            found.map(|(key, editions)| items.set(&key, &editions))?;
        }
        Ok(Self(RwLock::new(items)))
    }

    /// That of the edition which `caller` is served.
    pub fn get(&self, key: &ConfigKey, caller: &Caller) -> Option<CacheItem> {
        self.0.read().by_key.get(key)?.select(caller).map(|edition| edition.config)
    }

    pub fn md5(&self, key: &ConfigKey, caller: &Caller) -> Option<Md5> {
        self.get(key, caller).map(|item| item.md5)
    }

    /// As [`Self::md5`], with the name of the variant if it is one.
    pub fn due(&self, key: &ConfigKey, caller: &Caller) -> Option<(Md5, Option<VariantName>)> {
        self.0.read().by_key.get(key)?.select(caller).map(|edition| (edition.config.md5, edition.name()))
    }

    pub fn configs(&self) -> usize {
        self.0.read().configs
    }

    /// Makes it match the state, and returns for how many keys it did not.
    pub(super) fn mend(&self, database: &Database) -> io::Result<u64> {
        let mut suspects: HashSet<_> = self.0.read().by_key.keys().cloned().collect();
        for found in database.view()?.all_editions() {
            let (key, editions) = found?;
            if self.matches(&key, &editions) {
                suspects.remove(&key)
            } else {
                suspects.insert(key)
            };
        }
        // Most have only changed meanwhile.
        let mend = |key: ConfigKey| {
            let editions = database.view()?.editions(&key)?;
            let is_wrong = !self.matches(&key, &editions);
            self.0.write().set(&key, &editions);
            io::Result::Ok(u64::from(is_wrong))
        };
        suspects.into_iter().map(|key| database.between_applies(|| mend(key))).sum()
    }

    fn matches(&self, key: &ConfigKey, editions: &Editions) -> bool {
        self.0
            .read()
            .by_key
            .get(key)
            .map_or(editions.is_empty(), |items| *items == editions.map(|config| config.into()))
    }

    pub fn has_formal(&self, key: &ConfigKey) -> bool {
        self.0.read().by_key.get(key).is_some_and(|editions| editions.formal().is_some())
    }
}

impl ChangeSink for Cache {
    fn accept(&self, changes: &[Change]) {
        let mut items = self.0.write();
        changes.iter().for_each(|Change { key, after, .. }| items.set(key, after));
    }
}

impl Items {
    fn set(&mut self, key: &ConfigKey, editions: &Editions) {
        let before = if editions.is_empty() {
            self.by_key.remove(key)
        } else {
            self.by_key.insert(key.clone(), editions.map(|config| config.into()))
        };
        self.configs += usize::from(editions.formal().is_some());
        self.configs -= usize::from(before.is_some_and(|items| items.formal().is_some()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_that_the_state_lacks_is_counted_and_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let (database, key) = (Database::open(dir.path()).unwrap(), ConfigKey::new("", "G", "a").unwrap());
        let item = CacheItem {
            md5: Md5::of(b"a"),
            config_type: ConfigType::Text,
            version: Version::from_number(1),
            time_ms: 0,
        };
        let by_key = [(key, Editions::new(Some(item), Vec::new()))].into();
        let cache = Cache(RwLock::new(Items { by_key, configs: 1 }));
        assert_eq!([cache.mend(&database).unwrap(), cache.mend(&database).unwrap()], [1, 0]);
        assert_eq!(cache.configs(), 0);
    }
}
