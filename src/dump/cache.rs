use std::collections::{HashMap, HashSet};
use std::io;

use itertools::Itertools;
use parking_lot::RwLock;

use crate::domain::{Caller, Change, ChangeSink, Config, ConfigKey, ConfigType, Editions, Md5, Revision};
use crate::storage::{Database, View};

/// Enough of a config to answer a listen without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheItem {
    pub md5: Md5,
    pub config_type: ConfigType,
    pub revision: Revision,
}

impl From<&Config> for CacheItem {
    fn from(config: &Config) -> Self {
        Self { md5: config.md5, config_type: config.config_type, revision: config.version.revision }
    }
}

/// A [`CacheItem`] for every config and variant.
#[derive(Default)]
pub struct Cache(RwLock<HashMap<ConfigKey, Editions<CacheItem>>>);

impl Cache {
    pub fn load(view: &View) -> io::Result<Self> {
        let items = view.all_editions().map_ok(|(key, editions)| (key, editions.map(|config| config.into())));
        Ok(Self(RwLock::new(items.try_collect()?)))
    }

    /// That of the edition which `caller` is served.
    pub fn get(&self, key: &ConfigKey, caller: &Caller) -> Option<CacheItem> {
        self.0.read().get(key)?.select(caller).map(|edition| edition.config)
    }

    pub fn md5(&self, key: &ConfigKey, caller: &Caller) -> Option<Md5> {
        self.get(key, caller).map(|item| item.md5)
    }

    pub fn configs(&self) -> usize {
        self.0.read().values().filter(|editions| editions.formal().is_some()).count()
    }

    /// Makes it match the state, and returns for how many keys it did not.
    pub(super) fn mend(&self, database: &Database) -> io::Result<u64> {
        let mut suspects: HashSet<_> = self.0.read().keys().cloned().collect();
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
            set(&mut self.0.write(), &key, &editions);
            io::Result::Ok(u64::from(is_wrong))
        };
        suspects.into_iter().map(|key| database.between_applies(|| mend(key))).sum()
    }

    fn matches(&self, key: &ConfigKey, editions: &Editions) -> bool {
        self.0
            .read()
            .get(key)
            .map_or(editions.is_empty(), |items| *items == editions.map(|config| config.into()))
    }

    pub fn has_formal(&self, key: &ConfigKey) -> bool {
        self.0.read().get(key).is_some_and(|editions| editions.formal().is_some())
    }
}

impl ChangeSink for Cache {
    fn accept(&self, changes: &[Change]) {
        let mut items = self.0.write();
        changes.iter().for_each(|Change { key, after, .. }| set(&mut items, key, after));
    }
}

fn set(items: &mut HashMap<ConfigKey, Editions<CacheItem>>, key: &ConfigKey, editions: &Editions) {
    if editions.is_empty() {
        items.remove(key);
    } else {
        items.insert(key.clone(), editions.map(|config| config.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_that_the_state_lacks_is_counted_and_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let (database, key) = (Database::open(dir.path()).unwrap(), ConfigKey::new("", "G", "a").unwrap());
        let item = CacheItem { md5: Md5::of(b"a"), config_type: ConfigType::Text, revision: Revision(1) };
        let cache = Cache(RwLock::new([(key, Editions::new(Some(item), Vec::new()))].into()));
        assert_eq!([cache.mend(&database).unwrap(), cache.mend(&database).unwrap()], [1, 0]);
        assert_eq!(cache.configs(), 0);
    }
}
