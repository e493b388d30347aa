use super::{Freshness, Service, ServiceError, Unavailable};
use crate::blocking;
use crate::domain::{Caller, Config, ConfigKey, Content};
use crate::metrics::METRICS;

pub struct Found {
    pub config: Config,
    pub content: Content,
    pub freshness: Freshness,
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
        let (database, wanted) = (self.database.clone(), key.clone());
        match blocking::disk(move || database.view()?.config_with_content(&wanted)).await {
            Ok(stored) => Ok(stored.map(|(config, content)| Found { config, content, freshness })),
            Err(error) => {
                tracing::error!("cannot read {key}: {error}");
                Err(Unavailable::Storage)
            }
        }
    }
}
