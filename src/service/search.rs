use std::collections::HashSet;

use itertools::Itertools;

use super::{Record, Service, ServiceError};
use crate::access::{Need, Permit};
use crate::budget::{self, cost};
use crate::domain::{
    Caller, Config, ConfigId, ConfigKey, Edition, Filter, KeyPattern, Page, Paging, Pattern, Right,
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
    /// In key order. A filter finds only what the caller may read, and an id must name such a config.
    pub(super) fn find<'a>(
        &'a self,
        view: &'a View,
        permit: &'a Permit,
        right: Right,
    ) -> Result<impl Iterator<Item = Result<(ConfigKey, Config), ServiceError>>, ServiceError> {
        permit.check(match self {
            Self::Matching(Filter { keys, .. }) => Need::Browse(&keys.namespace),
            Self::Ids(_) => Need::Login,
        })?;
        let with_content = match self {
            Self::Matching(Filter { content, .. }) if *content != Pattern::Any => {
                let versions = self.candidates(view, permit, right).map_ok(|(_, config)| config.version);
                Some(view.with_content(versions.try_collect()?, content)?)
            }
            _ => None,
        };
        let most = with_content.as_ref().map_or(usize::MAX, Vec::len);
        let found = self.candidates(view, permit, right).filter_ok(move |(_, config)| {
            with_content.as_ref().is_none_or(|versions| versions.binary_search(&config.version).is_ok())
        });
        Ok(found.take(most))
    }

    /// Whatever their content, which is stored in another order.
    fn candidates<'a>(
        &'a self,
        view: &'a View,
        permit: &'a Permit,
        right: Right,
    ) -> impl Iterator<Item = Result<(ConfigKey, Config), ServiceError>> {
        static ANY_KEY: KeyPattern = KeyPattern::ANY;
        let keys = match self {
            Self::Matching(Filter { keys, .. }) => keys,
            Self::Ids(_) => &ANY_KEY,
        };
        let admitted = view.configs(keys).map(move |found| {
            let (key, config) = found?;
            let is_admitted = match self {
                Self::Ids(ids) if !ids.contains(&config.id) => false,
                Self::Ids(_) => permit.check(Need::ConfigById(right, &key, config.id)).map(|()| true)?,
                Self::Matching(filter) => permit.may_read(&key) && filter.admits(&config),
            };
            Ok(is_admitted.then_some((key, config)))
        });
        admitted.flatten_ok()
    }
}

impl Service {
    /// One page of the selected configs, with their content.
    pub async fn search(
        &self,
        caller: &Caller,
        selection: Selection,
        paging: Paging,
    ) -> Result<Page<Record>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        self.scan(move |view| {
            let mut load = Load::default();
            let page = paging.cut(selection.find(view, &permit, Right::Read)?, |(key, config)| {
                load.add(&config, config.bytes)?;
                Ok::<_, ServiceError>(view.load(key, Edition { rule: None, config })?)
            })?;
            permit.record_export(page.items.iter().map(|record| &record.key));
            Ok(page)
        })
        .await
    }

    /// As [`Self::search`], without the content.
    pub async fn list(
        &self,
        caller: &Caller,
        selection: Selection,
        paging: Paging,
    ) -> Result<Page<(ConfigKey, Config)>, ServiceError> {
        self.list_for(Right::Read, caller, selection, paging).await
    }

    pub(super) async fn list_for(
        &self,
        right: Right,
        caller: &Caller,
        selection: Selection,
        paging: Paging,
    ) -> Result<Page<(ConfigKey, Config)>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        self.scan(move |view| {
            let mut load = Load::default();
            paging.cut(selection.find(view, &permit, right)?, |(key, config)| {
                load.add(&config, 0).map(|()| (key, config))
            })
        })
        .await
    }
}

/// What a call has moved so far.
#[derive(Default)]
pub(super) struct Load {
    configs: usize,
    bytes: u64,
}

impl Load {
    pub(super) fn add(&mut self, config: &Config, content_bytes: u64) -> Result<(), ServiceError> {
        budget::take(cost::of_record(config))?;
        self.add_bytes(content_bytes + config.details.schema.len() as u64)
    }

    /// Counts one more config. Its content takes memory when it is read, or has done so as it arrived.
    pub(super) fn add_bytes(&mut self, bytes: u64) -> Result<(), ServiceError> {
        self.configs += 1;
        self.bytes += bytes;
        let fits = self.configs <= Bulk::CONFIGS_MAX && self.bytes <= Bulk::BYTES_MAX;
        if fits { Ok(budget::take(cost::ITEM)?) } else { Err(ServiceError::TooMuch) }
    }
}
