use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::MayHear;
use super::absentees::Absentees;
use super::inbox::{Inbox, Notice, differs};
use super::room::{Room, Share};
use super::watches::{Difference, Occasion, Presence, Watch, WatchLimit, Watches};
use crate::budget::{Budget, OverBudget};
use crate::domain::{
    Caller, Change, ChangeSink, Clients, ConfigKey, CutOff, Fetch, ListenRecord, ListenerQuery, Md5,
    SpelledKey, Uptake, is_same_address,
};
use crate::dump::Cache;
use crate::metrics::METRICS;

/// A key, and the md5 of what the client has for it.
#[derive(Debug, Clone)]
pub struct Listen {
    pub key: SpelledKey,
    pub held: Option<Md5>,
}

#[derive(Debug, thiserror::Error)]
pub enum TooManyListens {
    #[error("one connection can listen to at most {} configs; use several clients", Self::LIMIT)]
    OnConnection,
    #[error("this node has as many listens as its --max-listens allows; use another node")]
    OnNode,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

impl TooManyListens {
    /// Most SDKs open another connection after 3,000 keys. The Rust SDK keeps all on one.
    pub const LIMIT: usize = 50_000;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientKind {
    Stream,
    Poll,
}

impl ClientKind {
    fn gauge(self) -> &'static Gauge {
        match self {
            Self::Stream => &METRICS.connections,
            Self::Poll => &METRICS.polls,
        }
    }
}

/// What a client should be told now. One of the lists has something in it.
pub struct News {
    pub notices: Vec<Notice>,
    pub differences: Vec<Difference>,
}

#[derive(Default)]
pub struct Census {
    pub listening_streams: usize,
    pub notices_owed: usize,
}

/// All listens and watches on this node. Whoever locks both takes a map of clients before a client.
pub struct Registry {
    cache: Arc<Cache>,
    clients_by_key: RwLock<HashMap<SpelledKey, ClientsById>>,
    clients: Mutex<ClientsById>,
    watchers: Mutex<ClientsById>,
    absentees: Mutex<Absentees>,
    last_client_id: AtomicU64,
    room: Room,
}

type ClientsById = HashMap<u64, Arc<Client>>;

struct Client {
    kind: ClientKind,
    inbox: Mutex<Inbox>,
    watches: Mutex<Watches>,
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
    pub fn new(cache: Arc<Cache>, listens_max: usize, budget: Budget) -> Self {
        Self {
            cache,
            clients_by_key: RwLock::default(),
            clients: Mutex::default(),
            watchers: Mutex::default(),
            absentees: Mutex::default(),
            last_client_id: AtomicU64::new(0),
            room: Room::new(listens_max, budget),
        }
    }

    pub fn subscribe(self: &Arc<Self>, kind: ClientKind) -> Subscription {
        let id = self.last_client_id.fetch_add(1, Ordering::Relaxed);
        let client = Arc::new(Client {
            kind,
            inbox: Mutex::default(),
            watches: Mutex::default(),
            wake: Notify::new(),
        });
        self.clients.lock().insert(id, client.clone());
        kind.gauge().inc();
        Subscription { id, client, share: self.room.empty_share().into(), registry: self.clone() }
    }

    /// It looks at every client.
    pub fn census(&self) -> Census {
        let (clients, mut census): (Vec<_>, _) =
            (self.clients.lock().values().cloned().collect(), Census::default());
        for client in clients {
            let inbox = client.inbox.lock();
            census.listening_streams += usize::from(client.kind == ClientKind::Stream && inbox.len() > 0);
            census.notices_owed += inbox.notices_owed();
        }
        census
    }

    /// Notifies those who began to listen while this node could not compare their md5. Call it
    /// after a barrier, with those of [`Self::held_but_absent`] that the store has `removed`.
    pub fn verify_listens(&self, removed: &HashSet<ConfigKey>) {
        let clients: Vec<_> = self.clients.lock().values().cloned().collect();
        for client in clients {
            client.update(|inbox| inbox.verify(&self.cache, removed, Instant::now()));
        }
    }

    /// The absent configs that such clients hold.
    pub fn held_but_absent(&self) -> HashSet<ConfigKey> {
        let clients: Vec<_> = self.clients.lock().values().cloned().collect();
        clients.iter().flat_map(|client| self.absent_among(client.inbox.lock().unverified())).collect()
    }

    /// The absent configs that one client says it holds.
    pub fn held_but_absent_in(&self, caller: &Caller, listens: &[Listen]) -> HashSet<ConfigKey> {
        self.absent_among(listens.iter().map(|listen| (listen.key.key(), caller, listen.held)))
    }

    fn absent_among<'a>(
        &self,
        listens: impl Iterator<Item = (&'a ConfigKey, &'a Caller, Option<Md5>)>,
    ) -> HashSet<ConfigKey> {
        let absent =
            listens.filter(|(key, caller, held)| held.is_some() && self.cache.md5(key, caller).is_none());
        absent.map(|(key, ..)| key.clone()).collect()
    }
}

impl ChangeSink for Registry {
    fn accept(&self, changes: &[Change]) {
        let now = Instant::now();
        for change in changes {
            let clients_by_key = self.clients_by_key.read();
            for key in SpelledKey::spellings(&change.key) {
                for client in clients_by_key.get(&key).into_iter().flat_map(ClientsById::values) {
                    client.update(|inbox| inbox.changed(&key, change, now));
                }
            }
        }
        for change in changes.iter().filter(|change| change.alters_presence()) {
            let presence = Presence { key: change.key.clone(), exists: change.after.formal().is_some() };
            for client in self.watchers.lock().values() {
                client.watches.lock().changed(&presence);
                client.wake.notify_one();
            }
        }
    }
}

/// The answers of a [`ListenerSource`](crate::domain::ListenerSource).
impl Registry {
    pub fn find(&self, query: &ListenerQuery) -> Vec<ListenRecord> {
        let clients: Vec<_> = self.clients.lock().values().cloned().collect();
        let found = clients.iter().flat_map(|client| -> Vec<_> {
            let inbox = client.inbox.lock();
            match query {
                ListenerQuery::To(key) => {
                    SpelledKey::spellings(key).filter_map(|key| inbox.record(&key)).collect()
                }
                ListenerQuery::From(address) => {
                    let records = inbox.keys().filter_map(|key| inbox.record(key));
                    records.filter(|record| is_same_address(&record.client_address, address)).collect()
                }
            }
        });
        found.unique().take(TooManyListens::LIMIT).collect()
    }

    pub fn uptake(
        &self,
        keys: &HashSet<ConfigKey>,
        cut_off: impl Fn(&Caller, &ConfigKey) -> Option<CutOff>,
    ) -> Uptake {
        let fetch = |key: &ConfigKey, caller: &Caller, held| Fetch {
            cut_off: cut_off(caller, key),
            ..Fetch::new(key.clone(), caller, held, self.cache.due(key, caller))
        };
        let present = keys.iter().flat_map(SpelledKey::spellings).flat_map(|key| {
            let clients = self.clients_by_key.read().get(&key).cloned().unwrap_or_default();
            clients.into_values().filter_map(move |client| {
                client.inbox.lock().held(&key).map(|(caller, held)| fetch(key.key(), caller, held))
            })
        });
        // Looked up last, as a poll that ends meanwhile is there by then.
        let away = std::iter::once_with(|| self.absentees.lock().list()).flatten().flat_map(|absentee| {
            let wanted = absentee.held.iter().filter(|(key, _)| keys.contains(key));
            let fetches =
                wanted.map(|(key, held)| Fetch { is_away: true, ..fetch(key, &absentee.caller, *held) });
            fetches.filter(|fetch| !fetch.is_current()).collect_vec()
        });
        Uptake::of(present.chain(away))
    }

    /// The clients that have a listen for which `is_counted` holds.
    pub fn count_clients(&self, is_counted: impl Fn(&Caller, &ConfigKey) -> bool) -> u64 {
        let clients: Vec<_> = self.clients.lock().values().cloned().collect();
        let counted = clients
            .iter()
            .filter(|client| client.inbox.lock().callers().any(|(key, caller)| is_counted(caller, key)));
        counted.count() as u64
    }

    pub fn clients(&self) -> Clients {
        let [streams, polls] = [ClientKind::Stream, ClientKind::Poll].map(|kind| kind.gauge().get() as u64);
        Clients { streams, polls }
    }
}

/// One client's place in the registry. Dropping it ends the client's listens.
pub struct Subscription {
    id: u64,
    client: Arc<Client>,
    share: Mutex<Share>,
    registry: Arc<Registry>,
}

impl Subscription {
    /// Adds listens, or renews them. Do this before comparing md5s, so that no change falls between.
    pub fn listen(&self, caller: &Caller, listens: &[Listen]) -> Result<(), TooManyListens> {
        let mut clients_by_key = self.registry.clients_by_key.write();
        let mut inbox = self.client.inbox.lock();
        let new = listens
            .iter()
            .map(|listen| &listen.key)
            .filter(|key| !inbox.listens_to(key))
            .unique()
            .collect_vec();
        if inbox.len() + new.len() > TooManyListens::LIMIT {
            return Err(TooManyListens::OnConnection);
        }
        self.share.lock().add(new.into_iter().map(|key| key.key().joined()))?;
        for Listen { key, held } in listens {
            if inbox.listen(key.clone(), *held, caller.clone()) {
                clients_by_key.entry(key.clone()).or_default().insert(self.id, self.client.clone());
                METRICS.listens.inc();
            }
        }
        Ok(())
    }

    /// The keys for which the client holds something else than this node. The cache must be fresh, and
    /// `removed` is as for [`Registry::verify_listens`].
    pub fn compare(
        &self,
        caller: &Caller,
        listens: Vec<Listen>,
        removed: &HashSet<ConfigKey>,
    ) -> Vec<SpelledKey> {
        let now = Instant::now();
        // Under the inbox's lock, a change is either in the cache already or brings a notice later.
        self.client.update(|inbox| {
            let differing = listens.into_iter().filter(|Listen { key, held }| {
                let differs = differs(key.key(), *held, self.registry.cache.md5(key.key(), caller), removed);
                differs.inspect(|&differs| inbox.answered(key, differs, now)) == Some(true)
            });
            differing.map(|listen| listen.key).collect()
        })
    }

    /// As [`Registry::verify_listens`], for this client alone.
    pub fn verify(&self, removed: &HashSet<ConfigKey>) {
        self.client.update(|inbox| inbox.verify(&self.registry.cache, removed, Instant::now()));
    }

    /// As [`Registry::held_but_absent`], likewise.
    pub fn held_but_absent(&self) -> HashSet<ConfigKey> {
        self.registry.absent_among(self.client.inbox.lock().unverified())
    }

    pub fn unlisten(&self, keys: impl IntoIterator<Item = SpelledKey>) {
        let mut clients_by_key = self.registry.clients_by_key.write();
        let mut inbox = self.client.inbox.lock();
        for key in keys.into_iter().filter(|key| inbox.unlisten(key)) {
            self.share.lock().remove(key.key());
            METRICS.listens.dec();
            if let Some(clients) = clients_by_key.get_mut(&key) {
                clients.remove(&self.id);
                if clients.is_empty() {
                    clients_by_key.remove(&key);
                }
            }
        }
        inbox.shrink();
    }

    /// See [`Inbox::served`].
    pub fn served(&self, key: &ConfigKey, md5: Option<Md5>) {
        let mut inbox = self.client.inbox.lock();
        SpelledKey::spellings(key).for_each(|key| inbox.served(&key, md5));
    }

    /// The tag with which the client listens to `key`.
    pub fn tag_for(&self, key: &ConfigKey) -> Option<Arc<str>> {
        let inbox = self.client.inbox.lock();
        SpelledKey::spellings(key).find_map(|key| inbox.caller(&key)?.tag.clone())
    }

    /// See [`Watches::add`].
    pub fn watch(&self, caller: &Caller, watch: Watch, known: HashSet<ConfigKey>) -> Result<(), WatchLimit> {
        let mut watchers = self.registry.watchers.lock();
        watchers.insert(self.id, self.client.clone());
        self.client.watches.lock().add(caller.clone(), watch, known, self.registry.room.empty_share())
    }

    /// See [`Watches::compare`].
    pub fn compare_watch(
        &self,
        name: &str,
        matches: Vec<ConfigKey>,
        occasion: Occasion,
    ) -> Result<(), WatchLimit> {
        self.client.watches.lock().compare(name, matches, occasion)?;
        self.client.wake.notify_one();
        Ok(())
    }

    pub fn unwatch(&self, name: &str) {
        let (mut watchers, mut watches) = (self.registry.watchers.lock(), self.client.watches.lock());
        watches.remove(name);
        if watches.is_empty() {
            watchers.remove(&self.id);
        }
    }

    pub fn acked(&self, notice_id: u64) {
        self.client.inbox.lock().acked(notice_id);
    }

    /// Waits until there is news. A client that is slow to ask gets less, not a backlog.
    pub async fn next_news(&self, may_hear: impl MayHear) -> News {
        loop {
            let (notices, next_due) = {
                let mut inbox = self.client.inbox.lock();
                (inbox.take_due(&self.registry.cache, may_hear, Instant::now()), inbox.next_due())
            };
            let differences = self.client.watches.lock().take_differences(&self.registry.cache, may_hear);
            if !notices.is_empty() || !differences.is_empty() {
                METRICS.pushes.inc_by(notices.len() as u64);
                return News { notices, differences };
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
        if self.client.kind == ClientKind::Poll
            && let Some(absentee) = self.client.inbox.lock().as_absentee()
        {
            self.registry.absentees.lock().add(absentee);
        }
        let keys: Vec<_> = self.client.inbox.lock().keys().cloned().collect();
        self.unlisten(keys);
        self.registry.clients.lock().remove(&self.id);
        self.registry.watchers.lock().remove(&self.id);
        self.client.kind.gauge().dec();
    }
}
