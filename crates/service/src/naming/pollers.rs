//! The consumers that poll over HTTP, so that operators see them among the subscribers.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use model::naming::{ClientInfo, ServiceKey, SubscriptionRecord};
use parking_lot::Mutex;
use tokio::time::Instant;

const POLLERS_MAX: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();
/// The Java SDK 1.x polls once a minute while a list is empty.
const POLLER_TTL: Duration = Duration::from_secs(90);

pub struct Pollers(Mutex<LruCache<(ServiceKey, String), (SubscriptionRecord, Instant)>>);

impl Pollers {
    pub fn new() -> Self {
        Self(LruCache::sparse(POLLERS_MAX).into())
    }

    pub fn record(&self, service: &ServiceKey, clusters: &str, client: ClientInfo) {
        let key = (service.clone(), client.id.clone());
        let record = SubscriptionRecord {
            service: service.clone(),
            client: Arc::new(client),
            clusters: clusters.into(),
        };
        self.0.lock().put(key, (record, Instant::now()));
    }

    pub fn list(&self) -> Vec<SubscriptionRecord> {
        let pollers = self.0.lock();
        let recent = pollers.iter().take_while(|(_, (_, at))| at.elapsed() < POLLER_TTL);
        recent.map(|(_, (record, _))| record.clone()).collect()
    }
}
