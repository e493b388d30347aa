//! Runs reads of the state on threads that may block, a bounded number at a time.

use std::sync::Arc;

use base::blocking::WorkQueue;
use base::env::Env;
use store::{ConfigView, Store};

use crate::error::{ServiceError, Unavailable};
use crate::metrics::node::NodeMetrics;

/// The limits leave blocking threads free for apply.
const LOOKUPS_MAX: usize = 16;
const SCANS_MAX: usize = 4;

pub struct StateReader {
    store: Store,
    metrics: Arc<NodeMetrics>,
    lookups: WorkQueue,
    /// Scans have their own queue, so that they do not delay lookups.
    scans: WorkQueue,
}

impl StateReader {
    pub fn new(env: &Env, store: Store, metrics: Arc<NodeMetrics>) -> Self {
        Self {
            store,
            metrics,
            lookups: WorkQueue::new(env, LOOKUPS_MAX),
            scans: WorkQueue::new(env, SCANS_MAX),
        }
    }

    /// Reads a few records. The caller has passed a read barrier.
    pub async fn look_up<T: Send + 'static>(
        &self,
        read: impl FnOnce(&ConfigView) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.with_view(&self.lookups, read).await
    }

    /// Reads any number of records. The caller has passed a read barrier.
    pub async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&ConfigView) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.with_view(&self.scans, read).await
    }

    pub async fn with_view<T: Send + 'static>(
        &self,
        queue: &WorkQueue,
        read: impl FnOnce(&ConfigView) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let store = self.store.clone();
        let result = queue.run(move || read(&ConfigView(store.view()?.for_call()))).await;
        if matches!(result, Err(ServiceError::Unavailable(Unavailable::Storage))) {
            self.metrics.nacos.storage_failures.inc();
        }
        result
    }
}
