//! Who provides and who subscribes, across the whole cluster.

use std::collections::BTreeSet;

use base::{blocking, budget};
use itertools::Itertools;
use model::ValidationError;
use model::config::KeyPattern;
use model::naming::{ClientInfo, InstanceKey, Registration, ServiceKey, SubscriberQuery, SubscriptionRecord};
use serde_json::{Value, json};
use service::{Catalog, ServiceError};

use super::{parameters, render};
use crate::http::api::Api;
use crate::http::call::Call;
use crate::http::error::{ErrorKind, HttpError, HttpResult};
use crate::http::render::merged;
use crate::parameters::Parameters;

const PAGE_SIZE: i64 = 1000;
/// The memory that one client or instance takes in a response.
const ITEM_BYTES: usize = 1024;

/// One registration, and the client that has made it.
struct Publication {
    client_id: String,
    /// `None` without a connection.
    client: Option<ClientInfo>,
    service: ServiceKey,
    registration: Registration,
}

pub async fn ids(call: Call) -> HttpResult {
    let published = publications(&call, |_| true).await?.into_iter().map(|one| one.client_id);
    let subscribed = subscriptions(&call, SubscriberQuery::EachClient).await?;
    let ids: BTreeSet<_> =
        published.chain(subscribed.iter().map(|record| record.client.id.clone())).collect();
    Ok(call.api.bare(Value::from_iter(ids)))
}

pub async fn get(call: Call) -> HttpResult {
    let (id, published, subscribed) = find(&call).await?;
    let client =
        published.iter().find_map(|one| one.client.as_ref()).or(subscribed.first().map(|one| &*one.client));
    let common = json!({
        "clientId": id,
        "ephemeral": !id.ends_with("#false"),
        "lastUpdatedTime": published.iter().map(|one| one.registration.registered_ms).max().unwrap_or(0),
        "clientPort": port_in(&id),
    });
    let own = match client.filter(|_| !id.contains('#')) {
        Some(ClientInfo { address, app, sdk, .. }) => {
            json!({"clientType": "connection", "connectType": "GRPC", "appName": app, "version": sdk, "clientIp": address})
        }
        None => json!({"clientType": "ipPort", "clientIp": id.rsplit_once(':').map(|(ip, _)| ip)}),
    };
    Ok(call.api.bare(merged(common, own)))
}

pub async fn published_by(call: Call) -> HttpResult {
    let field = if call.api == Api::V3 { "publisherInfo" } else { "registeredInstance" };
    let items = find(&call).await?.1.into_iter().map(|Publication { service, registration, .. }| {
        merged(
            service_name(call.api, &service),
            json!({field: instance(call.api, &registration.instance.key)}),
        )
    });
    Ok(call.api.bare(Value::from_iter(items)))
}

pub async fn subscribed_by(call: Call) -> HttpResult {
    let items = find(&call).await?.2.into_iter().map(|SubscriptionRecord { service, client, .. }| {
        merged(service_name(call.api, &service), json!({"subscriberInfo": subscriber(call.api, &client)}))
    });
    Ok(call.api.bare(Value::from_iter(items)))
}

pub async fn publishers_of(call: Call) -> HttpResult {
    let (service, port) = (parameters::service(&call)?, parameters::port(&call, "port")?);
    let found = match call.services.naming.catalog.service(&call.caller, &service).await {
        Err(error) if error.kind() == model::FailureKind::NotFound => Vec::new(),
        found => publications_in(&found?.1, |_| true)?,
    };
    let is_wanted = |key: &InstanceKey| {
        call.non_blank("ip").is_none_or(|ip| ip == key.ip()) && port.is_none_or(|port| port == key.port())
    };
    let wanted = found.iter().filter(|one| is_wanted(&one.registration.instance.key));
    let items = wanted.map(|one| {
        merged(instance(call.api, &one.registration.instance.key), json!({"clientId": one.client_id}))
    });
    Ok(call.api.bare(Value::from_iter(items)))
}

pub async fn subscribers_of(call: Call) -> HttpResult {
    let found = subscriptions(&call, SubscriberQuery::To(parameters::service(&call)?)).await?;
    let wanted = found
        .iter()
        .map(|record| &record.client)
        .filter(|one| call.non_blank("ip").is_none_or(|ip| ip == one.address));
    let items = wanted.map(|client| match call.api {
        Api::V3 => merged(subscriber(call.api, client), json!({"clientId": client.id})),
        Api::V1 | Api::V2 => json!({"clientId": client.id, "ip": client.address, "port": udp_port(client)}),
    });
    Ok(call.api.bare(Value::from_iter(items)))
}

pub async fn subscribers(call: Call) -> HttpResult {
    let (service, window) = (parameters::service(&call)?, parameters::window(&call, PAGE_SIZE)?);
    let found = subscriptions(&call, SubscriberQuery::To(service.clone())).await?;
    let items = window.cut(&found).iter().map(|SubscriptionRecord { client, clusters, .. }| {
        let common = json!({"namespaceId": service.namespace(), "ip": client.address, "port": udp_port(client), "agent": client.sdk});
        merged(common, match call.api {
            Api::V3 => json!({"groupName": service.group(), "serviceName": service.name(), "appName": client.app, "address": client.address}),
            Api::V1 | Api::V2 => json!({"serviceName": service.grouped_name(), "app": client.app, "addrStr": client.address, "cluster": clusters}),
        })
    });
    Ok(call.api.bare(match call.api {
        Api::V3 => render::page(window, found.len(), items.collect()),
        Api::V1 | Api::V2 => json!({"count": found.len(), "subscribers": items.collect_vec()}),
    }))
}

async fn find(call: &Call) -> Result<(String, Vec<Publication>, Vec<SubscriptionRecord>), HttpError> {
    let id = call.non_blank("clientId").ok_or(ValidationError::Missing { field: "clientId" })?.to_owned();
    let wanted = id.clone();
    let published = publications(call, move |id| id == wanted).await?;
    let subscribed = subscriptions(call, SubscriberQuery::Of(id.clone())).await?;
    if published.is_empty() && subscribed.is_empty() {
        return Err(ErrorKind::NOT_FOUND
            .with_cause(format_args!("no client {id:.200} provides or subscribes; list the clients again")));
    }
    Ok((id, published, subscribed))
}

async fn subscriptions(call: &Call, query: SubscriberQuery) -> Result<Vec<SubscriptionRecord>, ServiceError> {
    Ok(call.services.naming.catalog.subscriptions(&call.caller, query).await?.records)
}

async fn publications(
    call: &Call,
    is_wanted: impl Fn(&str) -> bool + Send + 'static,
) -> Result<Vec<Publication>, ServiceError> {
    let catalog = call.services.naming.catalog.services(&call.caller, KeyPattern::ANY).await?;
    blocking::long(move || publications_in(&catalog, is_wanted)).await
}

/// Nacos names a client without a connection by its address and its kind.
fn publications_in(
    catalog: &Catalog,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Publication>, ServiceError> {
    let mut found = Vec::new();
    for (service, held) in &catalog.services {
        for registration in
            held.entries().flat_map(|(_, entry)| &entry.registrations).filter(|one| !one.is_displaced)
        {
            let (client, instance) =
                (catalog.provider(registration).map(|one| one.client), &registration.instance);
            let by_address =
                || format!("{}:{}#{}", instance.key.ip(), instance.key.port(), instance.is_ephemeral);
            let client_id = client.map_or_else(by_address, |client| client.id.clone());
            if is_wanted(&client_id) {
                budget::take(ITEM_BYTES)?;
                let (service, registration) = (service.clone(), registration.clone());
                found.push(Publication { client_id, client: client.cloned(), service, registration });
            }
        }
    }
    Ok(found)
}

fn service_name(api: Api, service: &ServiceKey) -> Value {
    let [namespace, group] =
        if api == Api::V3 { ["namespaceId", "groupName"] } else { ["namespace", "group"] };
    json!({namespace: service.namespace(), group: service.group(), "serviceName": service.name()})
}

fn instance(api: Api, key: &InstanceKey) -> Value {
    let cluster = if api == Api::V3 { "clusterName" } else { "cluster" };
    json!({"ip": key.ip(), "port": key.port(), cluster: key.cluster()})
}

fn subscriber(api: Api, ClientInfo { address, app, sdk, .. }: &ClientInfo) -> Value {
    let [app_field, address_field] = if api == Api::V3 { ["appName", "address"] } else { ["app", "addr"] };
    json!({app_field: app, "agent": sdk, address_field: address})
}

fn udp_port(client: &ClientInfo) -> u16 {
    if client.id.contains('#') { port_in(&client.id) } else { 0 }
}

/// Each kind of id ends in a port, or in a port and `#` and the kind of instance.
fn port_in(id: &str) -> u16 {
    let address = id.rsplit_once('#').map_or(id, |(address, _)| address);
    address.rsplit([':', '_']).next().and_then(|port| port.parse().ok()).unwrap_or(0)
}
