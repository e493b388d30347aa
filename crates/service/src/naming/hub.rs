//! All subscriptions and watches of this node's clients.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use model::auth::Caller;
use model::config::Key;
use model::naming::{ClientInfo, InstanceFilter, Registry, ServiceKey, SubscriberQuery, SubscriptionRecord};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::naming::listing::ListingCache;
use crate::naming::outbox::Outbox;
use crate::naming::pollers::Pollers;
use crate::push::quota::{ListenPermit, ListenQuota, TooManyListens};
use crate::push::watches::{KeyEvent, Watch, WatchLimit, Watches};

/// Lock order: a map of clients first, then a client's own locks.
pub struct SubscriberHub {
    pub listings: ListingCache,
    pub pollers: Pollers,
    clients_by_service: Mutex<HashMap<ServiceKey, ClientsById>>,
    clients: Mutex<ClientsById>,
    watchers: Mutex<ClientsById>,
    last_client_id: AtomicU64,
    quota: ListenQuota,
}

type ClientsById = BTreeMap<u64, Arc<Client>>;

pub struct Client {
    id: u64,
    info: Arc<ClientInfo>,
    /// Whose rights the pushes are checked against. It is the caller of the latest subscription.
    pub caller: Mutex<Option<Caller>>,
    pub outbox: Mutex<Outbox>,
    pub watches: Mutex<Watches<ServiceKey>>,
    pub wake: Notify,
    permit: Mutex<ListenPermit>,
}

#[derive(Default)]
pub struct SubscriberStats {
    pub subscriptions: usize,
    pub pending_pushes: usize,
}

impl SubscriberHub {
    pub fn new(listings: ListingCache, quota: ListenQuota) -> Self {
        Self {
            listings,
            pollers: Pollers::new(),
            clients_by_service: Mutex::default(),
            clients: Mutex::default(),
            watchers: Mutex::default(),
            last_client_id: 0.into(),
            quota,
        }
    }

    pub fn add_client(&self, info: Arc<ClientInfo>) -> Arc<Client> {
        let client = Arc::new(Client {
            id: self.last_client_id.fetch_add(1, Ordering::Relaxed),
            info,
            caller: Mutex::default(),
            outbox: Mutex::default(),
            watches: Mutex::default(),
            wake: Notify::new(),
            permit: self.quota.empty_permit().into(),
        });
        self.clients.lock().insert(client.id, client.clone());
        client
    }

    pub fn remove_client(&self, client: &Client) {
        let services = client.outbox.lock().services().cloned().collect_vec();
        services.iter().for_each(|service| self.unsubscribe(client, service));
        self.clients.lock().remove(&client.id);
        self.watchers.lock().remove(&client.id);
    }

    /// Do this before reading the list for the reply, so that no change falls between.
    pub fn subscribe(
        &self,
        client: &Arc<Client>,
        service: &ServiceKey,
        filter: InstanceFilter,
        is_verified: bool,
    ) -> Result<(), TooManyListens> {
        let (mut clients_by_service, mut outbox) = (self.clients_by_service.lock(), client.outbox.lock());
        if outbox.filter(service).is_none() {
            if outbox.len() == TooManyListens::LIMIT {
                return Err(TooManyListens::OnConnection);
            }
            client.permit.lock().add([service.joined()])?;
        }
        outbox.subscribe(service.clone(), filter, Instant::now());
        outbox.unverified.extend((!is_verified).then(|| service.clone()));
        clients_by_service.entry(service.clone()).or_default().insert(client.id, client.clone());
        client.wake.notify_one();
        Ok(())
    }

    pub fn unsubscribe(&self, client: &Client, service: &ServiceKey) {
        let mut clients_by_service = self.clients_by_service.lock();
        if !client.outbox.lock().unsubscribe(service) {
            return;
        }
        client.permit.lock().remove(service);
        if let Some(clients) = clients_by_service.get_mut(service) {
            clients.remove(&client.id);
            if clients.is_empty() {
                clients_by_service.remove(service);
            }
        }
    }

    pub fn watch(
        &self,
        client: &Arc<Client>,
        caller: &Caller,
        watch: Watch,
        known: HashSet<ServiceKey>,
    ) -> Result<(), WatchLimit> {
        let mut watchers = self.watchers.lock();
        watchers.insert(client.id, client.clone());
        client.watches.lock().add(caller.clone(), watch, known, self.quota.empty_permit())
    }

    pub fn unwatch(&self, client: &Client, name: &str) {
        let (mut watchers, mut watches) = (self.watchers.lock(), client.watches.lock());
        watches.remove(name);
        if watches.is_empty() {
            watchers.remove(&client.id);
        }
    }

    /// Hands the service's list to each of its subscribers, and returns how many there are.
    pub fn list_changed(&self, registry: &Registry, service: &ServiceKey, changed_at: Instant) -> usize {
        let clients =
            self.clients_by_service.lock().get(service).map(|all| all.values().cloned().collect_vec());
        for client in clients.iter().flatten() {
            let mut outbox = client.outbox.lock();
            if let Some(listing) =
                outbox.filter(service).map(|filter| self.listings.get(registry, service, filter))
            {
                outbox.changed(listing, changed_at);
                client.wake.notify_one();
            }
        }
        clients.map_or(0, |all| all.len())
    }

    pub fn presence_changed(&self, event: &KeyEvent<ServiceKey>) {
        for client in self.watchers.lock().values() {
            client.watches.lock().changed(event);
            client.wake.notify_one();
        }
    }

    /// Takes time in proportion to the number of clients, as do the methods below.
    pub fn stats(&self) -> SubscriberStats {
        let mut stats = SubscriberStats::default();
        for client in self.all_clients() {
            let outbox = client.outbox.lock();
            stats.subscriptions += outbox.len();
            stats.pending_pushes += outbox.pending_pushes();
        }
        stats
    }

    pub fn find(&self, query: &SubscriberQuery) -> Vec<SubscriptionRecord> {
        let connected = self.all_clients().into_iter().flat_map(|client| {
            let outbox = client.outbox.lock();
            let record = |service: &ServiceKey| {
                let clusters = outbox.filter(service)?.clusters.to_string();
                Some(SubscriptionRecord { service: service.clone(), client: client.info.clone(), clusters })
            };
            match query {
                SubscriberQuery::To(service) => Vec::from_iter(record(service)),
                SubscriberQuery::Of(id) if *id != client.info.id => Vec::new(),
                SubscriberQuery::Of(_) => outbox.services().filter_map(record).collect(),
                SubscriberQuery::EachClient => outbox.services().take(1).filter_map(record).collect(),
            }
        });
        let polling = self.pollers.list().into_iter().filter(|record| match query {
            SubscriberQuery::To(service) => record.service == *service,
            SubscriberQuery::Of(id) => record.client.id == *id,
            SubscriberQuery::EachClient => true,
        });
        connected.chain(polling).take(TooManyListens::LIMIT).collect()
    }

    /// Counts the clients that have a subscription for which `is_counted` holds.
    pub fn count_clients(&self, is_counted: impl Fn(&Caller, &ServiceKey) -> bool) -> u64 {
        let counted = self.all_clients().into_iter().filter(|client| {
            let caller = client.caller.lock().clone();
            caller.is_some_and(|caller| {
                client.outbox.lock().services().any(|service| is_counted(&caller, service))
            })
        });
        counted.count() as u64
    }

    fn all_clients(&self) -> Vec<Arc<Client>> {
        self.clients.lock().values().cloned().collect()
    }
}
