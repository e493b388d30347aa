//! Renders services, and the responses that the routes of service discovery share.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use itertools::Itertools;
use model::naming::{Cluster, HealthCheck, Service, ServiceKey};
use serde_json::{Map, Value, json};

use crate::http::api::{Api, plain_text};
use crate::http::render::merged;
use crate::naming::hosts::with_field;
use crate::naming::names::Window;

/// The port that Nacos shows for a cluster that has none of its own to probe.
const NOMINAL_CHECK_PORT: u16 = 80;

pub fn ok(api: Api) -> Response {
    if api == Api::V1 { plain_text("ok") } else { api.bare("ok") }
}

/// As [`Api::bare`], for JSON that is already encoded.
pub fn encoded(api: Api, json: Bytes) -> Response {
    let body = match api {
        Api::V1 => json,
        Api::V2 | Api::V3 => with_field(&json!({"code": 0, "message": "success"}), "data", &json).into(),
    };
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

pub fn page(window: Window, total: usize, items: Vec<Value>) -> Value {
    let pages = total.div_ceil(usize::try_from(window.size).unwrap_or(0).max(1));
    let mut page = json!({"totalCount": total, "pageNumber": window.number, "pagesAvailable": pages});
    page["pageItems"] = items.into();
    page
}

pub fn settings(key: &ServiceKey, service: &Service) -> Value {
    let settings = service.settings.as_deref().cloned().unwrap_or_default();
    json!({
        "groupName": key.group(),
        "protectThreshold": settings.protect_threshold.get(),
        "metadata": settings.metadata.to_map(),
        "selector": {"type": "none", "contextType": "NONE"},
    })
}

pub fn service(api: Api, key: &ServiceKey, service: &Service) -> Value {
    let clusters = service.cluster_names().into_iter().map(|name| (name, service.cluster(name)));
    let versioned = if api == Api::V1 {
        let clusters = clusters.map(|(name, one)| merged(cluster(&one), json!({"name": name}))).collect_vec();
        json!({"namespaceId": key.namespace(), "name": key.name(), "clusters": clusters})
    } else {
        let clusters = clusters.map(|(name, one)| {
            let ports = json!({"healthyCheckPort": check_port(&one), "useInstancePortForCheck": one.check_port.is_none()});
            let named = merged(cluster(&one), json!({"clusterName": name, "hosts": null}));
            (name.into(), if api == Api::V3 { merged(named, ports) } else { named })
        });
        let namespace = if api == Api::V3 { "namespaceId" } else { "namespace" };
        json!({
            namespace: key.namespace(),
            "serviceName": key.name(),
            "ephemeral": service.is_ephemeral(),
            "clusterMap": Map::from_iter(clusters),
        })
    };
    merged(settings(key, service), versioned)
}

pub fn cluster(cluster: &Cluster) -> Value {
    json!({"healthChecker": health_checker(&cluster.check), "metadata": cluster.metadata.to_map()})
}

pub fn check_port(cluster: &Cluster) -> u16 {
    cluster.check_port.unwrap_or(NOMINAL_CHECK_PORT)
}

pub fn health_checker(check: &HealthCheck) -> Value {
    match check {
        HealthCheck::Tcp => json!({"type": "TCP"}),
        HealthCheck::None => json!({"type": "NONE"}),
        HealthCheck::Http { path, headers } => {
            let headers = headers.iter().map(|(name, value)| format!("{name}:{value}")).join("|");
            json!({"type": "HTTP", "path": path, "headers": headers, "expectedResponseCode": 200})
        }
    }
}
