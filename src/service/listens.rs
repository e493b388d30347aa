use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::{
    ClientKind, ClusterListens, Found, Freshness, Listen, News, Occasion, Service, ServiceError, Watch,
    WatchLimit,
};
use crate::domain::{Caller, ConfigKey, ListenerQuery, SpelledKey};
use crate::metrics::METRICS;
use crate::push::Subscription;

/// A connected client that can be told of changes. Dropping it ends its listens and watches.
pub struct Listener(Subscription);

impl Listener {
    /// Waits until the client should be told of some changes. Safe to cancel.
    pub async fn next_news(&self) -> News {
        self.0.next_news().await
    }

    /// The tag that a query must use to get what the listen to `key` was compared with.
    pub fn tag_for(&self, key: &ConfigKey) -> Option<Arc<str>> {
        self.0.tag_for(key)
    }

    pub fn acked(&self, notice_id: u64) {
        self.0.acked(notice_id);
    }

    /// Records what the client was served, so that a notice it has followed is not repeated.
    pub fn served(&self, key: &ConfigKey, found: Option<&Found>) {
        self.0.served(key, found.map(|found| found.record.config.md5));
    }

    pub fn unlisten(&self, keys: impl IntoIterator<Item = SpelledKey>) {
        self.0.unlisten(keys);
    }

    pub fn unwatch(&self, name: &str) {
        self.0.unwatch(name);
    }
}

impl Service {
    /// Needs no quorum: SDKs assume that they are connected 100 ms after saying so.
    pub fn new_listener(&self, kind: ClientKind) -> Listener {
        Listener(self.registry.subscribe(kind))
    }

    /// Adds listens, and returns the keys that the client should fetch at once.
    ///
    /// The listens stand even if this node cannot compare them now. It does when it can.
    pub async fn listen(
        &self,
        caller: &Caller,
        Listener(subscription): &Listener,
        listens: Vec<Listen>,
    ) -> Result<(Vec<SpelledKey>, Freshness), ServiceError> {
        subscription.listen(caller, &listens)?;
        if self.availability.has_contact() || !self.availability.serves_stale() {
            self.availability.barrier().await?;
            return Ok((subscription.compare(caller, listens), Freshness::Fresh));
        }

        // Md5s have no order, so a client that has any content may have newer content than ours.
        METRICS.stale_answers.inc();
        let helped = listens
            .into_iter()
            .filter(|listen| listen.held.is_none() && self.cache.get(listen.key.key(), caller).is_some());
        Ok((helped.map(|listen| listen.key).collect(), Freshness::Stale))
    }

    /// Adds a watch or renews it. Where its matches differ from those `known` comes as news.
    ///
    /// The watch stands even if it has too many matches.
    pub async fn watch(
        &self,
        _caller: &Caller,
        Listener(subscription): &Listener,
        watch: Watch,
        known: HashSet<ConfigKey>,
        occasion: Occasion,
    ) -> Result<(), ServiceError> {
        subscription.watch(watch.clone(), known)?;
        let Watch { name, pattern } = watch;
        let matches = self.scan(move |view| {
            Ok(view
                .configs(&pattern)
                .map_ok(|(key, _)| key)
                .take(WatchLimit::MATCHES_MAX + 1)
                .try_collect()?)
        });
        let matches: Vec<_> = matches.await?;
        let fits = matches.len() <= WatchLimit::MATCHES_MAX;
        subscription.compare_watch(&name, matches, occasion);
        Ok(fits.then_some(()).ok_or(WatchLimit::Matches)?)
    }

    /// Who listens, on all nodes that answer.
    pub async fn find_listens(
        &self,
        _caller: &Caller,
        query: ListenerQuery,
    ) -> Result<ClusterListens, ServiceError> {
        self.check_serving()?;
        Ok(self.consensus.find_listens(query).await)
    }
}
