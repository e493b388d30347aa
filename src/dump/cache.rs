use std::collections::HashMap;
use std::io;

use parking_lot::RwLock;

use crate::domain::{Change, ChangeSink, Config, ConfigKey, ConfigType, Md5, Revision};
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

/// A [`CacheItem`] for every config.
#[derive(Default)]
pub struct Cache(RwLock<HashMap<ConfigKey, CacheItem>>);

impl Cache {
    pub fn load(view: &View) -> io::Result<Self> {
        let items = view.configs().map(|record| record.map(|(key, config)| (key, CacheItem::from(&config))));
        Ok(Self(RwLock::new(items.collect::<io::Result<_>>()?)))
    }

    pub fn get(&self, key: &ConfigKey) -> Option<CacheItem> {
        self.0.read().get(key).copied()
    }

    pub fn md5(&self, key: &ConfigKey) -> Option<Md5> {
        self.get(key).map(|item| item.md5)
    }
}

impl ChangeSink for Cache {
    fn accept(&self, changes: &[Change]) {
        let mut items = self.0.write();
        for change in changes {
            match &change.after {
                Some(config) => items.insert(change.key.clone(), config.into()),
                None => items.remove(&change.key),
            };
        }
    }
}
