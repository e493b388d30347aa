//! What operators and gateways read: services, who provides and who subscribes, and the history of instances.

use std::sync::Arc;
use std::time::Duration;

use base::budget::{self, cost};
use base::clock::MajorityClock;
use itertools::Itertools;
use model::auth::{Caller, Right};
use model::config::{KeyPattern, NamespaceId, Pattern};
use model::naming::{
    ClientInfo, InstanceEvent, NamingError, Owner, Registration, Registry, Service, ServiceKey,
    SubscriberQuery,
};
use raft::Raft;
use store::instance_events;

use crate::auth::access::AccessControl;
use crate::auth::authorizer::Authorizer;
use crate::auth::context::{AuthContext, Permission};
use crate::availability::Freshness;
use crate::cluster::queries::{self, ClusterSubscriptions};
use crate::error::ServiceError;
use crate::naming::cache::RegistryCache;
use crate::naming::groups::{Basis, GroupCache, GroupView};
use crate::naming::proposer::NamingProposer;
use crate::state::StateReader;

/// Older events are not shown, even if they are still stored.
const EVENT_TTL: Duration = Duration::from_hours(7 * 24);
/// Finding a service and checking the right to it takes about as long as parsing this much.
const SERVICE_COST_BYTES: usize = 64;

pub struct CatalogService {
    pub(crate) raft: Arc<Raft>,
    pub(crate) clock: Arc<MajorityClock>,
    pub(crate) access: Arc<AccessControl>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) state: Arc<StateReader>,
    pub(crate) cache: Arc<RegistryCache>,
    pub(crate) proposer: Arc<NamingProposer>,
    pub(crate) groups: GroupCache,
}

/// Some services, as they were at one moment.
pub struct Catalog {
    pub services: Vec<(ServiceKey, Arc<Service>)>,
    registry: Registry,
}

/// The connection that holds an instance.
pub struct Provider<'a> {
    pub client: &'a ClientInfo,
    pub node: &'a str,
}

impl Catalog {
    /// Returns `None` unless the registration belongs to a session.
    pub fn provider(&self, registration: &Registration) -> Option<Provider<'_>> {
        let Owner::Session(id) = registration.owner else {
            return None;
        };
        let node = self.registry.leases.get(&id.lease).map_or("", |lease| &lease.node);
        Some(Provider { client: &self.registry.session(id)?.client, node })
    }
}

impl CatalogService {
    pub const EVENTS_MAX: usize = 1000;

    /// Returns the matching services that the caller may read, in the order of their keys.
    pub async fn services(&self, caller: &Caller, pattern: KeyPattern) -> Result<Catalog, ServiceError> {
        let (auth, registry) = self.read(caller).await?;
        auth.check(Permission::ListServicesIn(&pattern.namespace))?;
        find(auth, registry, pattern).await
    }

    /// Returns the keys of a group's services that the caller may read. Unlike the other methods this one serves
    /// stale copies, because Spring Cloud Gateway takes an error for an empty list.
    pub async fn group(
        &self,
        caller: &Caller,
        namespace: NamespaceId,
        group: &str,
    ) -> Result<(Arc<[ServiceKey]>, Freshness), ServiceError> {
        self.authorizer.throttle_read(caller).await?;
        let freshness = self.authorizer.catch_up_if_able().await?;
        self.proposer.require_naming().await?;
        let (auth, registry) =
            (self.access.authenticate(caller).await, self.cache.read(freshness, Registry::clone));
        let pattern = KeyPattern { group: Pattern::Exact(group.into()), ..KeyPattern::all_in(&namespace) };
        auth.check(Permission::ListServicesIn(&pattern.namespace))?;

        let view =
            GroupView { user: auth.user().ok().map(|(name, _)| name.into()), namespace, group: group.into() };
        let basis = Basis { services: registry.key_set(), accounts: auth.accounts_version() };
        if let Some(keys) = self.groups.get(&view, &basis) {
            return Ok((keys, freshness));
        }
        let keys: Arc<[_]> =
            find(auth, registry, pattern).await?.services.into_iter().map(|(key, _)| key).collect();
        // An empty group is quickly found again, and its name can be of any length.
        if !keys.is_empty() {
            self.groups.put(view, basis, keys.clone());
        }
        Ok((keys, freshness))
    }

    /// Returns the service, and a catalog that describes its providers. It reserves the memory to render both.
    pub async fn service(
        &self,
        caller: &Caller,
        key: &ServiceKey,
    ) -> Result<(Arc<Service>, Catalog), ServiceError> {
        let (auth, registry) = self.read(caller).await?;
        auth.check(Permission::Service(Right::Read, key))?;
        let service =
            registry.service(key).cloned().ok_or_else(|| NamingError::NoSuchService(key.clone()))?;
        budget::wait_for(cost::of_json_tree(service.bytes())).await?;
        Ok((service.clone(), Catalog { services: vec![(key.clone(), service)], registry }))
    }

    /// Returns the service's latest events, the newest first. They outlive the service.
    pub async fn events(
        &self,
        caller: &Caller,
        key: ServiceKey,
        count: usize,
    ) -> Result<Vec<InstanceEvent>, ServiceError> {
        self.authorizer.authorize_read(caller).await?.check(Permission::Service(Right::Read, &key))?;
        let from_ms = self.clock.now_ms().saturating_sub(EVENT_TTL.as_millis() as u64);
        let find = move |view: &store::ConfigView| {
            let wanted =
                instance_events(view).filter_ok(|event| event.service == key && event.time_ms >= from_ms);
            let latest = wanted.process_results(|events| {
                events.k_largest_by_key(count.min(Self::EVENTS_MAX), |event| event.number).collect()
            });
            Ok(latest?)
        };
        self.state.scan(find).await
    }

    /// Returns the matching subscriptions on all members that answer, to services that the caller may read.
    pub async fn subscriptions(
        &self,
        caller: &Caller,
        query: SubscriberQuery,
    ) -> Result<ClusterSubscriptions, ServiceError> {
        let auth = self.authorizer.authorize_read(caller).await?;
        self.proposer.require_naming().await?;
        auth.check(match &query {
            SubscriberQuery::To(service) => Permission::Service(Right::Read, service),
            SubscriberQuery::Of(_) | SubscriberQuery::EachClient => Permission::Login,
        })?;
        let mut found = queries::find_subscriptions(&self.raft, &query).await?;
        // A client that polls is seen by each node that it has asked.
        let readable = found.records.into_iter().filter(|record| auth.may_list(&record.service));
        let records = readable.unique_by(|record| (record.client.id.clone(), record.service.clone()));
        found.records =
            records.sorted_by(|a, b| (&a.client.id, &a.service).cmp(&(&b.client.id, &b.service))).collect();
        Ok(found)
    }

    async fn read(&self, caller: &Caller) -> Result<(AuthContext, Registry), ServiceError> {
        Ok((self.authorizer.authorize_read(caller).await?, self.cache.committed()))
    }
}

async fn find(auth: AuthContext, registry: Registry, pattern: KeyPattern) -> Result<Catalog, ServiceError> {
    let bytes = registry.service_count() * SERVICE_COST_BYTES;
    budget::wait_for(bytes).await?;
    let find = move || {
        let readable = registry.services(&pattern).filter(|(key, _)| auth.may_list(key));
        let services = readable.map(|(key, service)| (key.clone(), service.clone())).collect();
        Catalog { services, registry }
    };
    Ok(base::blocking::sized(bytes, find).await)
}
