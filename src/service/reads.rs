use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{Freshness, Service, ServiceError};
use crate::access::Need;
use crate::blocking;
use crate::budget::{self, cost};
use crate::domain::{Caller, ConfigKey, Record, Right, Rule, VariantName};
use crate::metrics::METRICS;
use crate::storage::View;

/// Leaves threads to apply.
static READS: Semaphore = Semaphore::const_new(16);

/// Scans wait for each other, and not in front of reads.
static SCANS: Semaphore = Semaphore::const_new(4);

/// Dubbo asks for this group and data id as it starts, and gives up on a refusal. So any user may learn that
/// there is no such config.
const DUBBO_PROBE: &str = "Dubbo-Nacos-Test";

pub struct Found {
    pub record: Arc<Record>,
    pub freshness: Freshness,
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
        self.rates.count_read(caller).await?;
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
        self.admit_to_content(caller, &key).await?;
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
        self.with_view(&READS, read).await
    }

    /// Reads any number of records, likewise.
    pub(super) async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.with_view(&SCANS, read).await
    }

    async fn read_own_copy(
        &self,
        caller: &Caller,
        key: &ConfigKey,
        tag: Option<&str>,
        freshness: Freshness,
    ) -> Result<Option<Found>, ServiceError> {
        let is_probe = [key.group(), key.data_id()] == [DUBBO_PROBE; 2];
        let permit = self.access.permit(caller).await;
        if is_probe && self.dump.cache.get(key, caller).is_none() {
            return Ok(permit.check(Need::Login).map(|()| None)?);
        }
        permit.check(Need::Config(Right::Read, key))?;
        let caller = Caller { tag: tag.map(Into::into).or_else(|| caller.tag.clone()), ..caller.clone() };
        // SDKs take a refusal for an absent config once their few quick retries are spent.
        let record = budget::retry_while_short(|| self.load_for(&caller, key)).await?;
        let is_meant =
            |record: &Arc<Record>| tag.is_none() || matches!(record.rule, Some(Rule::Beta(_) | Rule::Tag(_)));
        Ok(record.filter(is_meant).map(|record| Found { record, freshness }))
    }

    async fn load_for(&self, caller: &Caller, key: &ConfigKey) -> Result<Option<Arc<Record>>, ServiceError> {
        if let Some(record) =
            self.dump.cache.get(key, caller).and_then(|item| self.dump.recent.get(key, &item))
        {
            let bytes = record.content.as_bytes().len();
            budget::take(cost::of_text(bytes))?;
            let take_rest =
                move || budget::take(cost::of_escapes(record.content.as_bytes())).map(|()| Some(record));
            return Ok(blocking::sized(bytes, take_rest).await?);
        }
        let (key, caller) = (key.clone(), caller.clone());
        let stored = self.look_up(move |view| {
            let edition = view.editions(&key)?.select(&caller).cloned();
            Ok(edition.map(|edition| view.load(key, edition)).transpose()?.map(Arc::new))
        });
        Ok(stored.await?.inspect(|record| self.dump.recent.keep(record.clone())))
    }

    pub(super) async fn with_view<T: Send + 'static>(
        &self,
        turns: &'static Semaphore,
        read: impl FnOnce(&View) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let database = self.database.clone();
        blocking::in_turn(turns, move || read(&database.view()?.for_call())).await
    }
}
