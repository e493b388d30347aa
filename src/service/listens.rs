use super::{Found, Freshness, Listen, Notice, Service, ServiceError};
use crate::domain::{Caller, ConfigKey, SpelledKey};
use crate::metrics::METRICS;
use crate::push::Subscription;

/// A connected client that can be told of changes. Dropping it ends its listens.
pub struct Listener(Subscription);

impl Listener {
    /// Waits until the client should be told of some changes. Safe to cancel.
    pub async fn next_notices(&self) -> Vec<Notice> {
        self.0.next_notices().await
    }

    pub fn acked(&self, notice_id: u64) {
        self.0.acked(notice_id);
    }

    /// Records what the client was served, so that a notice it has followed is not repeated.
    pub fn served(&self, key: &ConfigKey, found: Option<&Found>) {
        self.0.served(key, found.map(|found| found.config.md5));
    }

    pub fn unlisten(&self, keys: impl IntoIterator<Item = SpelledKey>) {
        self.0.unlisten(keys);
    }
}

impl Service {
    /// Needs no quorum: SDKs assume that they are connected 100 ms after saying so.
    pub fn new_listener(&self) -> Listener {
        Listener(self.registry.subscribe())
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
            return Ok((subscription.compare(listens), Freshness::Fresh));
        }

        // Md5s have no order, so a client that has any content may have newer content than ours.
        METRICS.stale_answers.inc();
        let helped = listens
            .into_iter()
            .filter(|listen| listen.held.is_none() && self.cache.get(listen.key.key()).is_some());
        Ok((helped.map(|listen| listen.key).collect(), Freshness::Stale))
    }
}
