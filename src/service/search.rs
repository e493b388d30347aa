use std::collections::HashSet;
use std::io;

use itertools::Itertools;

use super::{Record, Service, ServiceError};
use crate::domain::{
    Caller, Config, ConfigId, ConfigKey, Edition, Filter, KeyPattern, Page, Paging, Pattern,
};
use crate::storage::View;

/// The most that one call moves: a page of a search, an export, an import or a clone.
pub struct Bulk;

impl Bulk {
    pub const CONFIGS_MAX: usize = 50_000;
    pub const BYTES_MAX: u64 = 64 << 20;
}

/// Which formal configs a call is about.
pub enum Selection {
    Matching(Filter),
    /// Unknown ids are passed over.
    Ids(HashSet<ConfigId>),
}

impl Selection {
    /// In key order.
    pub(super) fn find<'a>(
        &'a self,
        view: &'a View,
    ) -> impl Iterator<Item = io::Result<(ConfigKey, Config)>> {
        static ANY_KEY: KeyPattern = KeyPattern::ANY;
        let keys = match self {
            Self::Matching(filter) => &filter.keys,
            Self::Ids(_) => &ANY_KEY,
        };
        let admitted = view.configs(keys).map(move |found| {
            let (key, config) = found?;
            Ok(self.admits(view, &config)?.then_some((key, config)))
        });
        admitted.flatten_ok()
    }

    fn admits(&self, view: &View, config: &Config) -> io::Result<bool> {
        Ok(match self {
            Self::Ids(ids) => ids.contains(&config.id),
            Self::Matching(filter @ Filter { content, .. }) => {
                filter.admits(config)
                    && (*content == Pattern::Any || content.matches(view.content(config)?.as_str()))
            }
        })
    }
}

impl Service {
    /// One page of the selected configs, with their content.
    pub async fn search(
        &self,
        _caller: &Caller,
        selection: Selection,
        paging: Paging,
    ) -> Result<Page<Record>, ServiceError> {
        self.scan(move |view| {
            let mut load = Load::default();
            paging.cut(selection.find(view), |(key, config)| {
                load.add(&config, config.bytes)?;
                Ok(Record::load(view, key, Edition { rule: None, config })?)
            })
        })
        .await
    }

    /// As [`Self::search`], without the content.
    pub async fn list(
        &self,
        _caller: &Caller,
        selection: Selection,
        paging: Paging,
    ) -> Result<Page<(ConfigKey, Config)>, ServiceError> {
        self.scan(move |view| {
            let mut load = Load::default();
            paging.cut(selection.find(view), |(key, config)| load.add(&config, 0).map(|()| (key, config)))
        })
        .await
    }
}

/// What an answer holds so far.
#[derive(Default)]
struct Load {
    configs: usize,
    bytes: u64,
}

impl Load {
    fn add(&mut self, config: &Config, content_bytes: u64) -> Result<(), ServiceError> {
        self.configs += 1;
        self.bytes += content_bytes + config.details.schema.len() as u64;
        let fits = self.configs <= Bulk::CONFIGS_MAX && self.bytes <= Bulk::BYTES_MAX;
        fits.then_some(()).ok_or(ServiceError::TooMuch)
    }
}
