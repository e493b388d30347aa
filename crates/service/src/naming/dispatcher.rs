//! Finds what has changed in the registry, and tells the subscribers, watchers and sessions that it concerns.
//!
//! Apply only replaces the node's copy of the registry, so no number of subscribers can hold it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use model::Difference;
use model::naming::{Registry, Service, ServiceKey};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout_at};

use crate::metrics::node::NodeMetrics;
use crate::naming::cache::RegistryCache;
use crate::naming::hub::SubscriberHub;
use crate::naming::liveness::Liveness;
use crate::naming::sessions::Sessions;
use crate::push::watches::KeyEvent;

/// A change is pushed at once. The next to the same service waits as long as those pushes take at this rate, so
/// that the changes of a large deployment merge.
const PUSHED_BYTES_PER_SECOND: f64 = 100e6;
const PAUSE_MAX: Duration = Duration::from_secs(2);
/// A shorter pause would merge nothing.
const PAUSE_MIN: Duration = Duration::from_millis(2);

pub struct Dispatcher {
    pub(crate) cache: Arc<RegistryCache>,
    pub(crate) hub: Arc<SubscriberHub>,
    pub(crate) liveness: Arc<Liveness>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) metrics: Arc<NodeMetrics>,
}

struct Pause {
    until: Instant,
    /// When the first change came that is held back.
    changed_at: Option<Instant>,
}

impl Dispatcher {
    /// It never returns.
    pub async fn run(&self) {
        let (mut changes, mut pauses) = (self.cache.changes(), BTreeMap::<ServiceKey, Pause>::new());
        let mut seen = changes.borrow_and_update().served().clone();
        loop {
            match pauses.values().map(|pause| pause.until).min() {
                Some(until) => _ = timeout_at(until, changes.changed()).await,
                None => _ = changes.changed().await,
            }
            let (registry, now) = (changes.borrow_and_update().served().clone(), Instant::now());
            let mut changed = BTreeMap::new();
            for difference in seen.changed_services(&registry) {
                self.find_displaced(&difference);
                if difference.changes_list() {
                    self.report(&difference);
                    match pauses.get_mut(difference.key) {
                        Some(pause) => _ = pause.changed_at.get_or_insert(now),
                        None => _ = changed.insert(difference.key.clone(), now),
                    }
                }
                consume_budget().await;
            }
            let ended = pauses.extract_if(.., |_, pause| pause.until <= now);
            changed.extend(ended.filter_map(|(service, pause)| Some((service, pause.changed_at?))));
            for (service, changed_at) in changed {
                let span = self.push(&registry, &service, changed_at);
                pauses.extend(
                    (span >= PAUSE_MIN).then(|| (service, Pause { until: now + span, changed_at: None })),
                );
                consume_budget().await;
            }
            seen = registry;
        }
    }

    /// Returns how long the service's next push must wait.
    fn push(&self, registry: &Registry, service: &ServiceKey, changed_at: Instant) -> Duration {
        let subscribers = self.hub.list_changed(registry, service, changed_at);
        let bytes = subscribers * registry.service(service).map_or(0, |found| found.bytes());
        Duration::from_secs_f64(bytes as f64 / PUSHED_BYTES_PER_SECOND).min(PAUSE_MAX)
    }

    fn report(&self, Difference { key, before, after }: &Difference<ServiceKey, Arc<Service>>) {
        self.metrics.naming.changes.count(key);
        let [existed, exists] =
            [before, after].map(|service| service.is_some_and(|one| one.counts().all > 0));
        if existed != exists {
            self.hub.presence_changed(&KeyEvent { key: ServiceKey::clone(key), exists });
        }
    }

    fn find_displaced(&self, difference: &Difference<ServiceKey, Arc<Service>>) {
        let Some(lease) = self.liveness.lease() else {
            return;
        };
        difference.for_each_entry(|_, _, after| {
            let sessions = after.into_iter().flat_map(|entry| entry.sessions());
            for (id, _) in
                sessions.filter(|(id, registration)| id.lease == lease && registration.is_displaced)
            {
                self.sessions.displaced(id.number, difference.key);
            }
        });
    }
}
