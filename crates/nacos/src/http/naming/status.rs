//! The state of service discovery as a whole, and what it supports.

use axum::response::Response;
use model::config::KeyPattern;
use model::naming::{HealthCheck, Instance, InstanceKey, Metadata};
use serde_json::json;

use super::{parameters, render};
use crate::http::call::Call;
use crate::http::error::{ErrorKind, HttpResult};

/// SDKs ask for the status without a token.
pub async fn metrics(call: Call) -> HttpResult {
    let status = if call.services.availability.check_serving().is_ok() { "UP" } else { "DOWN" };
    if parameters::flag(&call, "onlyStatus")? != Some(false) {
        return Ok(call.api.bare(json!({"status": status})));
    }
    let services = call.services.naming.catalog.services(&call.caller, KeyPattern::ANY).await?.services;
    let instances: usize = services.iter().map(|(_, service)| service.counts().all).sum();
    Ok(call.api.bare(json!({"status": status, "serviceCount": services.len(), "instanceCount": instances})))
}

/// Shows those switches of Nacos that have a meaning here. None can be changed.
pub async fn switches(call: Call) -> HttpResult {
    call.services.authorizer.check_login(&call.caller).await?;
    let timing = Instance::new(InstanceKey::new("any", 0, "")?).beat_timing();
    Ok(call.api.bare(json!({
        "clientBeatInterval": timing.interval.as_millis() as u64,
        "defaultInstanceEphemeral": true,
        "distroEnabled": false,
        "healthCheckEnabled": call.services.naming.edits.probes_any(),
        "lightBeatEnabled": true,
        "pushEnabled": true,
    })))
}

pub async fn set_by_flags(call: Call) -> HttpResult {
    call.services.authorizer.check_login(&call.caller).await?;
    Err(ErrorKind::NOT_SERVED
        .with_cause("a node's settings cannot be changed while it runs; restart it with other flags"))
}

pub async fn checkers(call: Call) -> Response {
    let http = HealthCheck::Http { path: String::new(), headers: Metadata::default() };
    let [tcp, http, none] =
        [HealthCheck::Tcp, http, HealthCheck::None].map(|check| render::health_checker(&check));
    call.api.bare(json!({"TCP": tcp, "HTTP": http, "NONE": none}))
}

pub async fn selector_types(call: Call) -> Response {
    call.api.wrapped(None, json!(["none"]))
}
