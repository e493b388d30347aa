use std::collections::HashMap;
use std::io;

use itertools::Itertools;
use parking_lot::RwLock;

use crate::domain::{Caller, Change, ChangeSink, Config, ConfigKey, ConfigType, Editions, Md5, Revision};
use crate::storage::View;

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

    pub fn has_formal(&self, key: &ConfigKey) -> bool {
        self.0.read().get(key).is_some_and(|editions| editions.formal().is_some())
    }
}

impl ChangeSink for Cache {
    fn accept(&self, changes: &[Change]) {
        let mut items = self.0.write();
        for Change { key, after, .. } in changes {
            if after.is_empty() {
                items.remove(key);
            } else {
                items.insert(key.clone(), after.map(|config| config.into()));
            }
        }
    }
}
