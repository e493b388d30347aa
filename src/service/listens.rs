use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;

use super::{
    ClientKind, ClusterListens, Found, Freshness, Listen, News, Occasion, Service, ServiceError, Watch,
    WatchLimit,
};
use crate::access::{Access, Denied, Need};
use crate::blocking;
use crate::budget::{self, cost};
use crate::domain::{
    Caller, Clients, ConfigKey, Credentials, ListenRecord, ListenerQuery, ListenerSource, Right, SpelledKey,
    Uptake,
};
use crate::metrics::METRICS;
use crate::push::{Registry, Subscription};

/// Checking one key against a user's grants takes about as long as parsing this much.
const CHECK_COST_BYTES: usize = 256;

const UNKNOWN_WARNING_PAUSE: Duration = Duration::from_secs(60);

/// A connected client that can be told of changes. Dropping it ends its listens and watches.
pub struct Listener {
    subscription: Subscription,
    access: Arc<Access>,
}

/// The answer to a batch of listens.
pub struct Compared {
    /// What the client should fetch at once.
    pub changed: Vec<SpelledKey>,
    pub freshness: Freshness,
    /// One for each key that is left out.
    pub denials: Vec<Denied>,
}

/// The listeners of this node, as any member may ask about them.
pub struct LocalListeners {
    pub registry: Arc<Registry>,
    pub access: Arc<Access>,
}

impl ListenerSource for LocalListeners {
    fn find(&self, query: &ListenerQuery) -> Vec<ListenRecord> {
        self.registry.find(query)
    }

    fn uptake(&self, keys: &HashSet<ConfigKey>) -> Uptake {
        self.registry.uptake(keys, |listener, key| self.access.cut_off(listener, key))
    }

    fn count_cut_off(&self, users: &HashSet<String>) -> u64 {
        self.registry.count_clients(|listener, key| {
            matches!(&listener.credentials, Credentials::Proven(identity) if users.contains(identity.name()))
                && self.access.cut_off(listener, key).is_some()
        })
    }

    fn clients(&self) -> Clients {
        self.registry.clients()
    }
}

impl Listener {
    /// Waits until the client should be told of some changes. Safe to cancel.
    pub async fn next_news(&self) -> News {
        self.subscription.next_news(|listener, key| self.access.cut_off(listener, key).is_none()).await
    }

    /// The tag that a query must use to get what the listen to `key` was compared with.
    pub fn tag_for(&self, key: &ConfigKey) -> Option<Arc<str>> {
        self.subscription.tag_for(key)
    }

    pub fn acked(&self, notice_id: u64) {
        self.subscription.acked(notice_id);
    }

    /// Records what the client was served, so that a notice it has followed is not repeated.
    pub fn served(&self, key: &ConfigKey, found: Option<&Found>) {
        self.subscription.served(key, found.map(|found| found.record.config.md5));
    }

    pub fn unlisten(&self, keys: impl IntoIterator<Item = SpelledKey>) {
        self.subscription.unlisten(keys);
    }

    pub fn unwatch(&self, name: &str) {
        self.subscription.unwatch(name);
    }
}

impl Service {
    /// Needs no quorum: SDKs assume that they are connected 100 ms after saying so.
    pub fn new_listener(&self, kind: ClientKind) -> Listener {
        Listener { subscription: self.registry.subscribe(kind), access: self.access.clone() }
    }

    /// Adds the listens that the caller may have, and fails if that is none. SDKs put all of an
    /// application's keys in one batch, and one that is not granted must not silence the rest.
    ///
    /// The listens stand even if this node cannot compare them now. It does when it can.
    pub async fn listen(
        &self,
        caller: &Caller,
        Listener { subscription, .. }: &Listener,
        listens: Vec<Listen>,
    ) -> Result<Compared, ServiceError> {
        self.rates.count_read(caller).await?;
        budget::wait_for(listens.len() * cost::ITEM / 4).await?;
        let freshness = self.catch_up_if_able().await;
        let permit = self.access.permit(caller).await;
        let caller = permit.caller().clone();
        let (listens, denials): (Vec<_>, Vec<_>) =
            blocking::sized(listens.len() * CHECK_COST_BYTES, move || {
                permit.check(Need::Login)?;
                let checked = listens
                    .into_iter()
                    .map(|one| permit.check(Need::Config(Right::Read, one.key.key())).map(|()| one));
                Ok(checked.partition_result())
            })
            .await
            .unwrap_or_else(|denied| (Vec::new(), vec![denied]));
        if let Some(denied) = denials.first().filter(|_| listens.is_empty()) {
            return freshness.and(Err(denied.clone().into()));
        }
        subscription.listen(&caller, &listens)?;
        // The quorum may have come back just before, and found nothing to compare.
        if !matches!(freshness, Ok(Freshness::Fresh)) && self.availability.has_contact() {
            subscription.verify(&self.removed_among(subscription.held_but_absent()).await?);
        }
        if freshness? == Freshness::Fresh {
            let removed = self.removed_among(self.registry.held_but_absent_in(&caller, &listens)).await?;
            return Ok(Compared {
                changed: subscription.compare(&caller, listens, &removed),
                freshness: Freshness::Fresh,
                denials,
            });
        }

        // Md5s have no order, so a client that has any content may have newer content than ours.
        METRICS.stale_answers.inc();
        let helped = listens.into_iter().filter(|listen| {
            listen.held.is_none() && self.dump.cache.get(listen.key.key(), &caller).is_some()
        });
        Ok(Compared {
            changed: helped.map(|listen| listen.key).collect(),
            freshness: Freshness::Stale,
            denials,
        })
    }

    /// Compares the listens that began while this node had no quorum. Call it after a barrier.
    pub(super) async fn verify_listens(&self) {
        let removed = self.removed_among(self.registry.held_but_absent()).await;
        self.registry.verify_listens(&removed.unwrap_or_default());
    }

    /// Those of the `absent` configs that this store once had. A client that holds any other has it from
    /// elsewhere, as when all nodes have started on empty directories, and must not be told to erase it.
    async fn removed_among(&self, absent: HashSet<ConfigKey>) -> Result<HashSet<ConfigKey>, ServiceError> {
        if absent.is_empty() {
            return Ok(absent);
        }
        self.look_up(move |view| {
            let (mut removed, mut unknown) = (HashSet::new(), Vec::new());
            for key in absent {
                if view.has_history(&key)? { _ = removed.insert(key) } else { unknown.push(key) }
            }
            report_unknown(&unknown);
            Ok(removed)
        })
        .await
    }

    /// Adds a watch or renews it. Where its matches differ from those `known` comes as news.
    ///
    /// The watch stands even if it has too many matches.
    pub async fn watch(
        &self,
        caller: &Caller,
        Listener { subscription, .. }: &Listener,
        watch: Watch,
        known: HashSet<ConfigKey>,
        occasion: Occasion,
    ) -> Result<(), ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Browse(&watch.pattern.namespace))?;
        let cache = self.dump.cache.clone();
        let (mut known, absent): (HashSet<_>, _) =
            blocking::sized(known.len() * CHECK_COST_BYTES, move || {
                known.into_iter().partition(|key| cache.has_formal(key))
            })
            .await;
        known.extend(self.removed_among(absent).await?);
        subscription.watch(permit.caller(), watch.clone(), known)?;
        let Watch { name, pattern } = watch;
        let matches = self.scan(move |view| {
            Ok(view
                .configs(&pattern)
                .map_ok(|(key, _)| key)
                .filter_ok(|key| permit.may_read(key))
                .take(WatchLimit::MATCHES_MAX + 1)
                .try_collect()?)
        });
        let matches: Vec<_> = matches.await?;
        let fits = matches.len() <= WatchLimit::MATCHES_MAX;
        subscription.compare_watch(&name, matches, occasion)?;
        Ok(fits.then_some(()).ok_or(WatchLimit::Matches)?)
    }

    /// Who listens, on all nodes that answer.
    pub async fn find_listens(
        &self,
        caller: &Caller,
        query: ListenerQuery,
    ) -> Result<ClusterListens, ServiceError> {
        self.check_serving()?;
        self.rates.count_read(caller).await?;
        self.catch_up_if_able().await?;
        let permit = self.access.permit(caller).await;
        permit.check(if let ListenerQuery::To(key) = &query {
            Need::Config(Right::Read, key)
        } else {
            Need::Login
        })?;
        let mut found = self.consensus.find_listens(query).await?;
        Ok(blocking::sized(found.records.len() * CHECK_COST_BYTES, move || {
            found.records.retain(|record| permit.may_read(&record.key));
            found
        })
        .await)
    }
}

fn report_unknown(keys: &[ConfigKey]) {
    static LAST_WARNING: Mutex<Option<Instant>> = Mutex::new(None);

    METRICS.unknown_listens.inc_by(keys.len() as u64);
    let mut last = LAST_WARNING.lock();
    if let Some(key) = keys.first().filter(|_| last.is_none_or(|last| last.elapsed() > UNKNOWN_WARNING_PAUSE))
    {
        *last = Some(Instant::now());
        tracing::warn!(
            "clients hold configs that this store has never had, such as {key}; they keep them. If data is missing, restore a backup"
        );
    }
}
