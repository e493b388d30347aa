use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Freshness, Service, ServiceError, Unavailable};
use crate::blocking;
use crate::domain::{Caller, Config, ConfigKey, Content};
use crate::metrics::METRICS;

/// Leaves threads to apply, and bounds the content that waits to be encoded.
static READS: Semaphore = Semaphore::const_new(16);

pub struct Found {
    pub config: Config,
    pub content: Content,
    pub freshness: Freshness,
    /// Keep it until the reply is encoded.
    pub turn: SemaphorePermit<'static>,
}

impl Service {
    /// `None` is always said behind a barrier, because SDKs erase their own copy on it.
    ///
    /// A `tag` asks for that variant of the config and no other. None can be stored.
    pub async fn read(
        &self,
        caller: &Caller,
        key: &ConfigKey,
        tag: Option<&str>,
    ) -> Result<Option<Found>, ServiceError> {
        tracing::trace!(%key, ?caller, "read");
        if tag.is_some() {
            self.availability.barrier().await?;
            return Ok(None);
        }
        if self.availability.serves_stale()
            && let Some(found) = self.read_own_copy(key, Freshness::Stale).await?
        {
            METRICS.stale_answers.inc();
            return Ok(Some(found));
        }
        self.availability.barrier().await?;
        Ok(self.read_own_copy(key, Freshness::Fresh).await?)
    }

    async fn read_own_copy(
        &self,
        key: &ConfigKey,
        freshness: Freshness,
    ) -> Result<Option<Found>, Unavailable> {
        let turn = READS.acquire().await.map_err(|_| Unavailable::Draining)?;
        let (database, wanted) = (self.database.clone(), key.clone());
        let found = blocking::disk(move || {
            let stored = database.view()?.config_with_content(&wanted)?;
            std::io::Result::Ok(stored.map(|(config, content)| Found { config, content, freshness, turn }))
        });
        found.await.map_err(|error| {
            tracing::error!("cannot read {key}: {error}");
            Unavailable::Storage
        })
    }
}
