//! Services: their settings, their subscribers and the history of their instances.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::Response;
use client::types;
use client::types::{
    Check, Done, HeldBy, InstanceEvents, NamingClient, ServiceChange, ServiceCluster, ServiceDetail,
    ServiceInstance, ServiceListing, ServiceSummary, Subscribers,
};
use model::config::{KeyPattern, Paging};
use model::naming::{
    ClientInfo, Cluster, Edit, Entry, HealthCheck, InstanceCounts, Metadata, Owner, Presence, Service,
    ServiceKey, SettingsPatch, SubscriberQuery,
};
use model::{ValidationError, timestamp};
use serde::Deserialize;
use service::Catalog;
use utoipa::IntoParams;

use super::error::{ApiError, ApiResult};
use super::extract::{BodyCall, Call, JsonBody, sized_json};

const PAGE_SIZE: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// A pattern in which `*` matches any text, as in `group` and `name`. An omitted pattern matches all.
    namespace: Option<String>,
    group: Option<String>,
    name: Option<String>,
    /// The page number, starting at 1.
    page: Option<usize>,
    /// The default is 100.
    page_size: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct KeyQuery {
    #[param(example = "public/DEFAULT_GROUP/orders")]
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    #[param(example = "public/DEFAULT_GROUP/orders")]
    key: String,
    /// The default is 100.
    #[param(maximum = 1000)]
    count: Option<usize>,
}

/// List services
///
/// Returns the services that the caller may read, in key order.
#[utoipa::path(get, path = "/services", params(ListQuery), responses((status = OK, description = "One page", body = ServiceListing)))]
pub async fn list_services(
    Call { services, caller, parameters }: Call<ListQuery>,
) -> Result<Response, ApiError> {
    let ListQuery { namespace, group, name, page, page_size } = parameters;
    let paging = Paging::new(page.unwrap_or(1), page_size.unwrap_or(PAGE_SIZE))?;
    let pattern = KeyPattern::parse_for_services([namespace, group, name])?;
    let page = paging.of(services.naming.catalog.services(&caller, pattern).await?.services);
    Ok(sized_json(page.items.len(), 0, move || ServiceListing {
        total: page.total,
        services: page.items.iter().map(|(key, service)| summary(key, service)).collect(),
    })
    .await)
}

/// Read a service, with its settings and its instances
#[utoipa::path(get, path = "/service", params(KeyQuery), responses((status = OK, description = "The service", body = ServiceDetail)))]
pub async fn read_service(
    Call { services, caller, parameters }: Call<KeyQuery>,
) -> Result<Response, ApiError> {
    let key = ServiceKey::parse(&parameters.key)?;
    let (service, catalog) = services.naming.catalog.service(&caller, &key).await?;
    Ok(sized_json(0, service.bytes() as u64, move || {
        let settings = service.settings.as_deref().cloned().unwrap_or_default();
        let clusters = service.cluster_names().into_iter();
        ServiceDetail {
            summary: summary(&key, &service),
            protect_threshold: settings.protect_threshold.get(),
            metadata: settings.metadata.to_map(),
            clusters: clusters.map(|name| (name.into(), to_cluster(service.cluster(name)))).collect(),
            instances: service.entries().filter_map(|(_, entry)| to_instance(entry, &catalog)).collect(),
        }
    })
    .await)
}

/// Create a service
///
/// A service also comes into being when its first instance registers.
#[utoipa::path(post, path = "/service", request_body = ServiceChange, responses((status = OK, description = "Done", body = Done)))]
pub async fn create_service(JsonBody(call, change): JsonBody<ServiceChange>) -> ApiResult<Done> {
    set(call, change, Presence::Absent).await
}

/// Change a service's settings
#[utoipa::path(put, path = "/service", request_body = ServiceChange, responses((status = OK, description = "Done", body = Done)))]
pub async fn change_service(JsonBody(call, change): JsonBody<ServiceChange>) -> ApiResult<Done> {
    set(call, change, Presence::Present).await
}

/// Remove a service that has no instances
#[utoipa::path(delete, path = "/service", params(KeyQuery), responses((status = OK, description = "Done", body = Done)))]
pub async fn remove_service(Call { services, caller, parameters }: Call<KeyQuery>) -> ApiResult<Done> {
    services.naming.edits.edit(&caller, ServiceKey::parse(&parameters.key)?, Edit::Remove).await?;
    Ok(Json(Done {}))
}

/// List a service's subscribers on all nodes
///
/// A client may subscribe to a service that does not exist.
#[utoipa::path(get, path = "/service/subscribers", params(KeyQuery), responses((status = OK, description = "The subscribers", body = Subscribers)))]
pub async fn list_subscribers(
    Call { services, caller, parameters }: Call<KeyQuery>,
) -> Result<Response, ApiError> {
    let query = SubscriberQuery::To(ServiceKey::parse(&parameters.key)?);
    let found = services.naming.catalog.subscriptions(&caller, query).await?;
    Ok(sized_json(found.records.len(), 0, move || {
        let subscribers = found.records.into_iter();
        let subscribers = subscribers
            .map(|one| types::Subscriber { client: to_client(&one.client), clusters: one.clusters });
        Subscribers { subscribers: subscribers.collect(), silent_nodes: found.silent }
    })
    .await)
}

/// List when and why a service's instances came, changed and went
///
/// Events are kept for seven days, up to 200,000 for all services together. They outlive their service.
#[utoipa::path(get, path = "/service/events", params(EventsQuery), responses((status = OK, description = "The latest events", body = InstanceEvents)))]
pub async fn list_events(
    Call { services, caller, parameters }: Call<EventsQuery>,
) -> ApiResult<InstanceEvents> {
    let (key, count) = (ServiceKey::parse(&parameters.key)?, parameters.count.unwrap_or(PAGE_SIZE));
    let events = services.naming.catalog.events(&caller, key, count).await?.into_iter();
    let events = events.map(|event| types::InstanceEvent {
        time: format!("{:.3}", timestamp(event.time_ms)),
        address: event.instance.address(),
        cluster: event.instance.cluster().into(),
        event: event.transition.name().into(),
        cause: event.cause.code().into(),
        explanation: event.cause.to_string(),
    });
    Ok(Json(InstanceEvents { events: events.collect() }))
}

async fn set(call: BodyCall, change: ServiceChange, expected: Presence) -> ApiResult<Done> {
    let clusters = change.clusters.into_iter().map(|(name, cluster)| Ok((name, from_cluster(cluster)?)));
    let patch = SettingsPatch {
        protect_threshold: change.protect_threshold.map(TryInto::try_into).transpose()?,
        metadata: change.metadata.map(Metadata::new).transpose()?,
        clusters: clusters.collect::<Result<BTreeMap<_, _>, ValidationError>>()?,
    };
    let key = ServiceKey::parse(&change.key)?;
    call.services.naming.edits.edit(&call.caller, key, Edit::Set { expected, patch }).await?;
    Ok(Json(Done {}))
}

fn summary(key: &ServiceKey, service: &Service) -> ServiceSummary {
    let InstanceCounts { all, healthy, disabled, .. } = service.counts();
    ServiceSummary {
        key: key.to_string(),
        ephemeral: service.is_ephemeral(),
        instance_count: all,
        healthy_count: healthy,
        disabled_count: disabled,
        protected: service.is_protected(),
    }
}

fn to_instance(entry: &Entry, catalog: &Catalog) -> Option<ServiceInstance> {
    let (registration, instance) = (entry.current()?, entry.listed()?);
    let provider = catalog.provider(registration);
    Some(ServiceInstance {
        address: instance.key.address(),
        cluster: instance.key.cluster().into(),
        weight: instance.weight.get(),
        healthy: instance.is_healthy,
        enabled: instance.is_enabled,
        metadata: instance.metadata.to_map(),
        held_by: match registration.owner {
            Owner::Session(_) => HeldBy::Connection,
            Owner::Beats => HeldBy::Beats,
            Owner::Persistent => HeldBy::Persistence,
        },
        client: provider.as_ref().map(|provider| to_client(provider.client)),
        node: provider.map(|provider| provider.node.into()),
        overridden: entry.overrides.is_some(),
        registered: format!("{:.3}", timestamp(registration.registered_ms)),
    })
}

fn to_client(ClientInfo { id, address, app, sdk, .. }: &ClientInfo) -> NamingClient {
    NamingClient { id: id.clone(), address: address.clone(), app: app.clone(), sdk: sdk.clone() }
}

fn to_cluster(Cluster { check, check_port, metadata }: Cluster) -> ServiceCluster {
    let check = match check {
        HealthCheck::Tcp => Check::Tcp,
        HealthCheck::Http { path, headers } => Check::Http { path, headers: headers.to_map() },
        HealthCheck::None => Check::None,
    };
    ServiceCluster { check, check_port, metadata: metadata.to_map() }
}

fn from_cluster(
    ServiceCluster { check, check_port, metadata }: ServiceCluster,
) -> Result<Cluster, ValidationError> {
    let check = match check {
        Check::Tcp => HealthCheck::Tcp,
        Check::Http { path, headers } => HealthCheck::Http { path, headers: Metadata::new(headers)? },
        Check::None => HealthCheck::None,
    };
    Ok(Cluster { check, check_port, metadata: Metadata::new(metadata)? })
}
