//! The operations of consumers: queries, subscriptions and watches.

use std::collections::HashSet;
use std::sync::Arc;

use base::budget::{self, cost};
use base::planted::Bug;
use model::auth::{Caller, Right};
use model::naming::{ClientInfo, InstanceFilter, Registry, ServiceKey};
use tokio::time::{Instant, timeout_at};

use crate::auth::access::AccessControl;
use crate::auth::authorizer::Authorizer;
use crate::auth::context::{AuthContext, Permission};
use crate::availability::{Availability, Freshness};
use crate::config::reads::DUBBO_PROBE;
use crate::error::ServiceError;
use crate::metrics::node::NodeMetrics;
use crate::naming::cache::RegistryCache;
use crate::naming::hub::{Client, SubscriberHub};
use crate::naming::listing::Listing;
use crate::naming::proposer::NamingProposer;
use crate::push::watches::{SyncKind, Watch, WatchDelta, WatchLimit};

pub struct DiscoveryService {
    pub(crate) access: Arc<AccessControl>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) cache: Arc<RegistryCache>,
    pub(crate) hub: Arc<SubscriberHub>,
    pub(crate) proposer: Arc<NamingProposer>,
    pub(crate) metrics: Arc<NodeMetrics>,
}

pub struct QueryResult {
    pub listing: Arc<Listing>,
    pub freshness: Freshness,
}

impl DiscoveryService {
    /// Needs no quorum.
    pub fn new_subscriber(self: &Arc<Self>, info: Arc<ClientInfo>) -> Subscriber {
        Subscriber { client: self.hub.add_client(info), service: self.clone() }
    }

    /// A service that does not exist has an empty list.
    pub async fn query(
        &self,
        caller: &Caller,
        service: &ServiceKey,
        filter: &InstanceFilter,
    ) -> Result<QueryResult, ServiceError> {
        self.authorizer.throttle_read(caller).await?;
        let freshness = self.catch_up_for(service).await?;
        self.authorize(caller, service).await?;
        self.answer(service, filter, freshness).await
    }

    /// Shows the caller among the service's subscribers for a while. Call it after a query that has succeeded.
    pub fn record_poll(&self, listing: &Listing, client: ClientInfo) {
        self.hub.pollers.record(&listing.service, &listing.filter.clusters, client);
    }

    /// The subscription stays even if this node cannot answer now, as the Go SDK does not ask again. The list is
    /// then pushed as soon as it can be.
    pub async fn subscribe(
        &self,
        caller: &Caller,
        Subscriber { client, .. }: &Subscriber,
        service: &ServiceKey,
        filter: InstanceFilter,
    ) -> Result<QueryResult, ServiceError> {
        self.authorizer.throttle_read(caller).await?;
        let freshness = self.catch_up_for(service).await;
        let auth = match self.authorize(caller, service).await {
            Ok(auth) => auth,
            Err(denied) => return freshness.and(Err(denied)),
        };
        *client.caller.lock() = Some(auth.caller().clone());
        self.hub.subscribe(client, service, filter.clone(), matches!(freshness, Ok(Freshness::Fresh)))?;
        let result = self.answer(service, &filter, freshness?).await?;
        client.outbox.lock().answered(&result.listing);
        Ok(result)
    }

    /// Adds or renews a watch. The differences between its matches and `known` are then pushed.
    ///
    /// The watch stays registered even if it has too many matches.
    pub async fn watch(
        &self,
        caller: &Caller,
        Subscriber { client, .. }: &Subscriber,
        watch: Watch,
        known: HashSet<ServiceKey>,
        kind: SyncKind,
    ) -> Result<(), ServiceError> {
        let auth = self.authorizer.authorize_read(caller).await?;
        auth.check(Permission::ListServicesIn(&watch.pattern.namespace))?;
        self.proposer.require_naming().await?;
        self.hub.watch(client, auth.caller(), watch.clone(), known)?;
        let registry = self.cache.committed();
        let matches =
            registry.services(&watch.pattern).filter(|(key, one)| one.counts().all > 0 && auth.may_list(key));
        let matches: Vec<_> = matches.map(|(key, _)| key.clone()).take(WatchLimit::MATCHES_MAX + 1).collect();
        let fits = matches.len() <= WatchLimit::MATCHES_MAX;
        client.watches.lock().compare(&watch.name, matches, kind)?;
        client.wake.notify_one();
        Ok(fits.then_some(()).ok_or(WatchLimit::Matches)?)
    }

    /// An empty list is only ever given behind a read barrier, because it makes SDKs drop the list that they have.
    async fn catch_up_for(&self, service: &ServiceKey) -> Result<Freshness, ServiceError> {
        let is_known = |all: &Registry| has_instances(all, service) || service.name() == DUBBO_PROBE;
        if self.availability.serves_stale() && self.cache.read(Freshness::Stale, is_known) {
            self.metrics.stale_answers.inc();
            return Ok(Freshness::Stale);
        }
        if !Bug::ListWithoutBarrier.is_planted() {
            self.availability.barrier().await?;
        }
        self.proposer.require_naming().await?;
        Ok(Freshness::Fresh)
    }

    async fn authorize(&self, caller: &Caller, service: &ServiceKey) -> Result<AuthContext, ServiceError> {
        let is_absent = |all: &Registry| all.service(service).is_none();
        let is_probe = service.name() == DUBBO_PROBE && self.cache.read(Freshness::Stale, is_absent);
        let auth = self.access.authenticate(caller).await;
        auth.check(if is_probe { Permission::Login } else { Permission::Service(Right::Read, service) })?;
        Ok(auth)
    }

    async fn answer(
        &self,
        service: &ServiceKey,
        filter: &InstanceFilter,
        freshness: Freshness,
    ) -> Result<QueryResult, ServiceError> {
        let bytes = self.cache.read(freshness, |all| all.service(service).map_or(0, |found| found.bytes()));
        budget::wait_for(cost::of_text(bytes)).await?;
        Ok(QueryResult { listing: self.listing(service, filter, freshness), freshness })
    }

    fn listing(&self, service: &ServiceKey, filter: &InstanceFilter, freshness: Freshness) -> Arc<Listing> {
        self.cache.read(freshness, |all| self.hub.listings.get(all, service, filter))
    }
}

/// A connected client that can be pushed lists. Dropping it ends its subscriptions and watches.
pub struct Subscriber {
    client: Arc<Client>,
    service: Arc<DiscoveryService>,
}

pub enum NamingPush {
    List(Arc<Listing>),
    Deltas(Vec<WatchDelta<ServiceKey>>),
}

impl Subscriber {
    /// Waits until there is something to push to the client. It is safe to cancel.
    pub async fn next_push(&self) -> NamingPush {
        loop {
            self.verify().await;
            if let Some(push) = self.take_list().map(NamingPush::List).or_else(|| self.take_deltas()) {
                return push;
            }
            let next_due = self.client.outbox.lock().next_due();
            match next_due {
                Some(due) => _ = timeout_at(due, self.client.wake.notified()).await,
                None => self.client.wake.notified().await,
            }
        }
    }

    pub fn acked(&self, listing_id: u64) {
        self.client.outbox.lock().acked(listing_id, &self.service.metrics.naming, Instant::now());
        self.client.wake.notify_one();
    }

    /// Call it when the reply to a subscription is ready to be sent, so that no push overtakes that.
    pub fn replied(&self, service: &ServiceKey) {
        self.client.outbox.lock().replied(service, Instant::now());
        self.client.wake.notify_one();
    }

    pub fn unsubscribe(&self, service: &ServiceKey) {
        self.service.hub.unsubscribe(&self.client, service);
    }

    pub fn unwatch(&self, name: &str) {
        self.service.hub.unwatch(&self.client, name);
    }

    /// Passes a read barrier for the subscriptions that were made without one.
    async fn verify(&self) {
        let availability = &self.service.availability;
        if !availability.has_quorum() {
            return;
        }
        let unverified = self.client.outbox.lock().unverified.clone();
        // Boxed because it is seldom needed, and would enlarge the future of every stream.
        if !unverified.is_empty() && Box::pin(availability.barrier()).await.is_ok() {
            self.client.outbox.lock().verified(&unverified);
        }
    }

    fn take_list(&self) -> Option<Arc<Listing>> {
        let DiscoveryService { access, availability, metrics, .. } = &*self.service;
        let caller = self.client.caller.lock().clone()?;
        let latest = |service: &ServiceKey, filter: &InstanceFilter| {
            self.service.listing(service, filter, Freshness::Stale)
        };
        let may_push = |listing: &Listing, is_verified: bool| {
            let is_trusted = is_verified || Bug::UnverifiedPush.is_planted();
            (is_trusted || (listing.has_instances() && availability.serves_stale()))
                && access.cut_off(&caller, &listing.service).is_none()
                && listing.reserve_for_push()
        };
        self.client.outbox.lock().take_due(latest, may_push, &metrics.naming, Instant::now())
    }

    fn take_deltas(&self) -> Option<NamingPush> {
        let DiscoveryService { access, cache, .. } = &*self.service;
        let exists = |service: &ServiceKey| cache.read(Freshness::Stale, |all| has_instances(all, service));
        let is_allowed = |caller: &Caller, service: &ServiceKey| access.cut_off(caller, service).is_none();
        let deltas = self.client.watches.lock().take_deltas(exists, is_allowed);
        (!deltas.is_empty()).then_some(NamingPush::Deltas(deltas))
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.service.hub.remove_client(&self.client);
    }
}

fn has_instances(registry: &Registry, service: &ServiceKey) -> bool {
    registry.service(service).is_some_and(|found| found.counts().all > 0)
}
