//! `/nacos/v1/cs/configs`.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};

use super::form::Form;
use super::plain_text;
use crate::domain::ConfigKey;
use crate::nacos::Failure;
use crate::nacos::writes::{self, Parameters};
use crate::service::{Found, Freshness, Service};

/// In Nacos each of these turns the route into another operation, such as stopping a beta.
const SELECTORS: [&str; 8] = ["show", "search", "beta", "export", "exportV2", "import", "clone", "delType"];

/// The end of the year 9999, after which HTTP cannot write a date.
const HTTP_DATE_MS_MAX: u64 = 253_402_300_799_000;

pub async fn get(State(service): State<Arc<Service>>, form: Form) -> Result<Response, Failure> {
    let response = match service.read(&form.caller(), &key(&form)?, form.given("tag")).await? {
        Some(found) => content(found).into_response(),
        None => (StatusCode::NOT_FOUND, plain_text("config data not exist\n".into())).into_response(),
    };
    let no_cache = [
        ("cache-control", "no-cache,no-store"),
        ("pragma", "no-cache"),
        ("expires", "Thu, 01 Jan 1970 00:00:00 GMT"),
    ];
    Ok((no_cache, response).into_response())
}

pub async fn publish(State(service): State<Arc<Service>>, mut form: Form) -> Result<Json<bool>, Failure> {
    let write = writes::publish(key(&form)?, form.take("content"), &form)?;
    service.write(&form.caller(), write).await?;
    Ok(Json(true))
}

pub async fn remove(State(service): State<Arc<Service>>, form: Form) -> Result<Json<bool>, Failure> {
    service.write(&form.caller(), writes::remove(key(&form)?, &form)?).await?;
    Ok(Json(true))
}

fn key(form: &Form) -> Result<ConfigKey, Failure> {
    if let Some(selector) =
        SELECTORS.into_iter().find(|name| form.given(name).is_some_and(|value| value != "false"))
    {
        return Err(Failure::NotServed(format!("this route with {selector}")));
    }
    let name = |name| form.get(name).unwrap_or_default();
    Ok(ConfigKey::new(name("tenant"), name("group"), name("dataId"))?)
}

fn content(Found { config, content, freshness, .. }: Found) -> impl IntoResponse {
    let modified = UNIX_EPOCH + Duration::from_millis(config.origin.time_ms.min(HTTP_DATE_MS_MAX));
    let headers = [
        ("content-md5", config.md5.to_string()),
        ("config-type", config.config_type.name().into()),
        ("last-modified", httpdate::fmt_http_date(modified)),
        ("encrypted-data-key", config.encrypted_data_key),
        ("raftconf-stale", if freshness == Freshness::Stale { "true" } else { "" }.into()),
    ];
    (
        AppendHeaders(headers.into_iter().filter(|(_, value)| !value.is_empty())),
        plain_text(content.into_string()),
    )
}
