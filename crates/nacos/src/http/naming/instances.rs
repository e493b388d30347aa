//! The routes that providers and consumers call: registration, beats and lists.

use std::time::Duration;

use base::blocking;
use gateway::json_response;
use model::naming::{ClientInfo, Instance, InstanceFilter, NamingError};
use serde_json::json;
use service::{Listing, QueryResult, ServiceError};

use super::{parameters, render};
use crate::http::api::{Api, envelope, marked};
use crate::http::call::Call;
use crate::http::error::{ErrorKind, HttpError, HttpResult};
use crate::naming::hosts::{self, Host};
use crate::naming::instance::InstanceJson;
use crate::parameters::Parameters;

const BEAT_OK: u32 = 10200;
/// On this code the Java SDK 1.x registers again.
const BEAT_UNKNOWN: u32 = 20404;
const V3_BEAT_UNKNOWN: u32 = 21003;

pub async fn register(call: Call) -> HttpResult {
    let (service, instance) = (parameters::service(&call)?, parameters::instance(&call)?);
    call.services.naming.instances.register(&call.caller, service, instance).await?;
    Ok(render::ok(call.api))
}

pub async fn deregister(call: Call) -> HttpResult {
    let (service, key) = (parameters::service(&call)?, parameters::instance_key(&call)?);
    call.services
        .naming
        .instances
        .deregister(&call.caller, service, key, parameters::is_ephemeral(&call)?)
        .await?;
    Ok(render::ok(call.api))
}

/// A full beat describes its instance, and registers it if it is unknown. A light one only names it.
pub async fn beat(call: Call) -> HttpResult {
    let (service, instances) = (parameters::service(&call)?, &call.services.naming.instances);
    let described = full_beat(&call)?;
    let key =
        described.as_ref().map_or_else(|| parameters::instance_key(&call), |one| Ok(one.key.clone()))?;
    let (code, interval) = match (instances.beat(&call.caller, &service, &key).await?, described) {
        (Some(interval), _) => (BEAT_OK, interval),
        (None, Some(instance)) => {
            let interval = instance.beat_timing().interval;
            instances.register(&call.caller, service, instance).await?;
            (BEAT_OK, interval)
        }
        (None, None) => (BEAT_UNKNOWN, Instance::new(key).beat_timing().interval),
    };
    // No version wraps this response.
    Ok(json_response(
        &json!({"code": code, "clientBeatInterval": millis(interval), "lightBeatEnabled": true}),
    ))
}

pub async fn register_or_beat(call: Call) -> HttpResult {
    if parameters::flag(&call, "heartBeat")? != Some(true) {
        return register(call).await;
    }
    let (service, key) = (parameters::service(&call)?, parameters::instance_key(&call)?);
    Ok(match call.services.naming.instances.beat(&call.caller, &service, &key).await? {
        Some(_) => render::ok(call.api),
        None => envelope(V3_BEAT_UNKNOWN, Some("instance not found"), ()),
    })
}

pub async fn list(call: Call) -> HttpResult {
    let (service, discovery) = (parameters::service(&call)?, &call.services.naming.discovery);
    let clusters =
        if call.api == Api::V1 { call.text("clusters") } else { parameters::listed_clusters(&call) };
    let is_healthy_only = call.api != Api::V3 && parameters::flag(&call, "healthyOnly")? == Some(true);
    let filter = InstanceFilter::new(clusters, is_healthy_only)?;
    let QueryResult { listing, freshness } = discovery.query(&call.caller, &service, &filter).await?;
    record_subscriber(&call, &listing);
    let (api, encode) = (call.api, if call.api == Api::V3 { hosts::for_v3 } else { hosts::for_http });
    let response = blocking::sized(listing.bytes(), move || render::encoded(api, encode(&listing))).await;
    Ok(marked(freshness, response))
}

pub async fn get(call: Call) -> HttpResult {
    let (service, key) = (parameters::service(&call)?, parameters::instance_key(&call)?);
    let found = match call.services.naming.catalog.service(&call.caller, &service).await {
        Ok((found, _)) => found.entry(&key).and_then(|entry| entry.listed()),
        Err(error) if error.kind() == model::FailureKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let grouped_name = service.grouped_name();
    let instance = found.ok_or_else(|| {
        ErrorKind::NOT_FOUND.with_cause(ServiceError::from(NamingError::NoSuchInstance(service, key.clone())))
    })?;
    let name = if call.api == Api::V1 { "service" } else { "serviceName" };
    Ok(call.api.bare(match call.api {
        Api::V3 => json!(Host::new(&grouped_name, &instance)),
        Api::V1 | Api::V2 => json!({
            name: grouped_name,
            "ip": key.ip(),
            "port": key.port(),
            "clusterName": key.cluster(),
            "weight": instance.weight.get(),
            "healthy": instance.is_healthy,
            "instanceId": hosts::instance_id(&grouped_name, &instance),
            "metadata": instance.metadata.to_map(),
        }),
    }))
}

fn full_beat(call: &Call) -> Result<Option<Instance>, HttpError> {
    let Some(mut beat) = parameters::json::<InstanceJson>(call, "beat")? else {
        return Ok(None);
    };
    beat.cluster =
        beat.cluster.filter(|name| !name.trim().is_empty()).or(Some(parameters::cluster(call).into()));
    Ok(Some(Instance { is_healthy: true, ..beat.into_instance(true)? }))
}

/// An SDK that subscribes over HTTP names a port for pushes by UDP. It gets none, and polls.
fn record_subscriber(call: &Call, listing: &Listing) {
    let [address, port] = if call.api == Api::V1 { ["clientIP", "udpPort"] } else { ["ip", "port"] };
    if let Ok(Some(port @ 1..)) = parameters::port(call, port) {
        let mut client = ClientInfo::new(String::new(), &call.caller);
        call.non_blank(address).inspect(|address| client.address = format!("{address:.128}"));
        call.non_blank("app").inspect(|app| client.app = format!("{app:.128}"));
        client.id = format!("{}:{port}#true", client.address);
        call.services.naming.discovery.record_poll(listing, client);
    }
}

fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
