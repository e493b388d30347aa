use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Freshness, Service, ServiceError, Unavailable};
use crate::access::Need;
use crate::blocking;
use crate::domain::{Caller, ConfigKey, Record, Right, Rule, VariantName};
use crate::metrics::METRICS;
use crate::storage::View;

/// Leaves threads to apply, and bounds the content that waits to be encoded.
static READS: Semaphore = Semaphore::const_new(16);

/// Scans wait for each other, and not in front of reads.
static SCANS: Semaphore = Semaphore::const_new(4);

pub struct Found {
    pub record: Arc<Record>,
    pub freshness: Freshness,
    /// Keep it until the reply is encoded. A small record that was in memory needs none.
    pub turn: Option<SemaphorePermit<'static>>,
}

impl Service {
    /// What `caller` is served under `key`. A `tag` takes the place of the caller's own, and rules
    /// out the formal content and a canary.
    ///
    /// `None` is always said behind a barrier, because SDKs erase their own copy on it.
    pub async fn read(
        &self,
        caller: &Caller,
        key: &ConfigKey,
        tag: Option<&str>,
    ) -> Result<Option<Found>, ServiceError> {
        tracing::trace!(%key, ?caller, "read");
        self.rates.count_read(caller)?;
        METRICS.nacos.reads.add(1);
        if self.availability.serves_stale()
            && let Some(found) = self.read_own_copy(caller, key, tag, Freshness::Stale).await?
        {
            METRICS.stale_answers.inc();
            return Ok(Some(found));
        }
        self.availability.barrier().await?;
        self.read_own_copy(caller, key, tag, Freshness::Fresh).await
    }

    /// The formal content or the named variant, whoever asks.
    pub async fn describe(
        &self,
        caller: &Caller,
        key: ConfigKey,
        variant: Option<VariantName>,
    ) -> Result<Option<Record>, ServiceError> {
        self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
        self.look_up(move |view| {
            let edition = view.edition(&key, variant.as_ref())?;
            Ok(edition.map(|edition| view.load(key, edition)).transpose()?)
        })
        .await
    }

    /// Reads a few records. The caller has passed a barrier.
    pub(super) async fn look_up<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.with_view(&READS, |view, _turn| read(view)).await
    }

    /// Reads any number of records, likewise.
    pub(super) async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.with_view(&SCANS, |view, _turn| read(view)).await
    }

    async fn read_own_copy(
        &self,
        caller: &Caller,
        key: &ConfigKey,
        tag: Option<&str>,
        freshness: Freshness,
    ) -> Result<Option<Found>, ServiceError> {
        self.access.permit(caller).await.check(Need::Config(Right::Read, key))?;
        let caller = Caller { tag: tag.map(Into::into).or_else(|| caller.tag.clone()), ..caller.clone() };
        let found = match self.dump.cache.get(key, &caller).and_then(|item| self.dump.recent.get(key, &item))
        {
            Some(record) if blocking::is_large(record.content.as_bytes().len()) => {
                Some(Found { record, freshness, turn: READS.acquire().await.ok() })
            }
            Some(record) => Some(Found { record, freshness, turn: None }),
            None => {
                let key = key.clone();
                let stored = self.with_view(&READS, move |view, turn| {
                    let edition = view.editions(&key)?.select(&caller).cloned();
                    let record = edition.map(|edition| view.load(key, edition)).transpose()?;
                    Ok(record.map(|record| Found { record: record.into(), freshness, turn: Some(turn) }))
                });
                stored.await?.inspect(|found| self.dump.recent.keep(found.record.clone()))
            }
        };
        Ok(found
            .filter(|found| tag.is_none() || matches!(found.record.rule, Some(Rule::Beta(_) | Rule::Tag(_)))))
    }

    pub(super) async fn with_view<T: Send + 'static>(
        &self,
        turns: &'static Semaphore,
        read: impl FnOnce(&View, SemaphorePermit<'static>) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let turn = turns.acquire().await.map_err(|_| Unavailable::Draining)?;
        let database = self.database.clone();
        blocking::disk(move || read(&database.view()?, turn)).await
    }
}
