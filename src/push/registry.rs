use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::inbox::{Inbox, Notice};
use crate::domain::{Caller, Change, ChangeSink, ConfigKey, Md5, SpelledKey};
use crate::dump::Cache;
use crate::metrics::METRICS;

/// A key, and the md5 of what the client has for it.
#[derive(Debug, Clone)]
pub struct Listen {
    pub key: SpelledKey,
    pub held: Option<Md5>,
}

#[derive(Debug, thiserror::Error)]
#[error("one connection can listen to at most {} configs; use several clients", Self::LIMIT)]
pub struct TooManyListens;

impl TooManyListens {
    /// Most SDKs open another connection after 3,000 keys. The Rust SDK keeps all on one.
    pub const LIMIT: usize = 50_000;
}

/// All listens on this node. Whoever locks both takes `clients_by_key` before an inbox.
pub struct Registry {
    cache: Arc<Cache>,
    clients_by_key: RwLock<HashMap<SpelledKey, Clients>>,
    clients: Mutex<Clients>,
    last_client_id: AtomicU64,
}

type Clients = HashMap<u64, Arc<Client>>;

#[derive(Default)]
struct Client {
    inbox: Mutex<Inbox>,
    wake: Notify,
}

impl Client {
    fn update<T>(&self, edit: impl FnOnce(&mut Inbox) -> T) -> T {
        let result = edit(&mut self.inbox.lock());
        self.wake.notify_one();
        result
    }
}

impl Registry {
    /// `cache` must take each change before the registry does.
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            clients_by_key: RwLock::default(),
            clients: Mutex::default(),
            last_client_id: AtomicU64::new(0),
        }
    }

    pub fn subscribe(self: &Arc<Self>) -> Subscription {
        let id = self.last_client_id.fetch_add(1, Ordering::Relaxed);
        let client = Arc::<Client>::default();
        self.clients.lock().insert(id, client.clone());
        METRICS.connections.inc();
        Subscription { id, client, registry: self.clone() }
    }

    /// Notifies those who began to listen while this node could not compare their md5. Call it
    /// after a barrier.
    pub fn verify_listens(&self) {
        let clients: Vec<_> = self.clients.lock().values().cloned().collect();
        for client in clients {
            client.update(|inbox| inbox.verify(&self.cache, Instant::now()));
        }
    }
}

impl ChangeSink for Registry {
    fn accept(&self, changes: &[Change]) {
        let now = Instant::now();
        let clients_by_key = self.clients_by_key.read();
        let changed = changes.iter().filter(|change| change.alters_content());
        for key in changed.flat_map(|change| SpelledKey::spellings(&change.key)) {
            for client in clients_by_key.get(&key).into_iter().flat_map(Clients::values) {
                client.update(|inbox| inbox.changed(key.clone(), now));
            }
        }
    }
}

/// One client's place in the registry. Dropping it ends the client's listens.
pub struct Subscription {
    id: u64,
    client: Arc<Client>,
    registry: Arc<Registry>,
}

impl Subscription {
    /// Adds listens, or renews them. Do this before comparing md5s, so that no change falls between.
    pub fn listen(&self, caller: &Caller, listens: &[Listen]) -> Result<(), TooManyListens> {
        let mut clients_by_key = self.registry.clients_by_key.write();
        let mut inbox = self.client.inbox.lock();
        let new = listens.iter().filter(|listen| !inbox.listens_to(&listen.key)).count();
        if inbox.len() + new > TooManyListens::LIMIT {
            return Err(TooManyListens);
        }
        for Listen { key, held } in listens {
            if inbox.listen(key.clone(), *held, caller.clone()) {
                clients_by_key.entry(key.clone()).or_default().insert(self.id, self.client.clone());
                METRICS.listens.inc();
            }
        }
        Ok(())
    }

    /// The keys for which the client holds something else than this node. The cache must be fresh.
    pub fn compare(&self, listens: Vec<Listen>) -> Vec<SpelledKey> {
        let now = Instant::now();
        // Under the inbox's lock, a change is either in the cache already or brings a notice later.
        self.client.update(|inbox| {
            let differing = listens.into_iter().filter(|Listen { key, held }| {
                let differs = *held != self.registry.cache.md5(key.key());
                inbox.answered(key, differs, now);
                differs
            });
            differing.map(|listen| listen.key).collect()
        })
    }

    pub fn unlisten(&self, keys: impl IntoIterator<Item = SpelledKey>) {
        let mut clients_by_key = self.registry.clients_by_key.write();
        let mut inbox = self.client.inbox.lock();
        for key in keys.into_iter().filter(|key| inbox.unlisten(key)) {
            METRICS.listens.dec();
            if let Some(clients) = clients_by_key.get_mut(&key) {
                clients.remove(&self.id);
                if clients.is_empty() {
                    clients_by_key.remove(&key);
                }
            }
        }
    }

    /// See [`Inbox::served`].
    pub fn served(&self, key: &ConfigKey, md5: Option<Md5>) {
        let mut inbox = self.client.inbox.lock();
        SpelledKey::spellings(key).for_each(|key| inbox.served(&key, md5));
    }

    pub fn acked(&self, notice_id: u64) {
        self.client.inbox.lock().acked(notice_id);
    }

    /// Waits until some notices are due. A client that is slow to ask gets fewer, not a backlog.
    pub async fn next_notices(&self) -> Vec<Notice> {
        loop {
            let (notices, next_due) = {
                let mut inbox = self.client.inbox.lock();
                (inbox.take_due(&self.registry.cache, Instant::now()), inbox.next_due())
            };
            if !notices.is_empty() {
                METRICS.pushes.inc_by(notices.len() as u64);
                return notices;
            }
            match next_due {
                Some(due) => _ = timeout_at(due, self.client.wake.notified()).await,
                None => self.client.wake.notified().await,
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let keys: Vec<_> = self.client.inbox.lock().keys().cloned().collect();
        self.unlisten(keys);
        self.registry.clients.lock().remove(&self.id);
        METRICS.connections.dec();
    }
}
