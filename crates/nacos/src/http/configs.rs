//! Reading, publishing and removing single configs and their betas.

use std::time::{Duration, UNIX_EPOCH};

use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use model::ValidationError;
use model::config::{Record, Rule, VariantName};
use serde_json::{Value, json};
use service::{Freshness, ReadResult};

use super::api::{Api, STALE_HEADER, envelope, plain_text, url_encoded};
use super::call::Call;
use super::error::{ErrorKind, HttpResult};
use super::render;
use crate::parameters::{Parameters, TAG_HEADER};
use crate::writes;

const ABSENT: &str = "config data not exist";

/// The end of the year 9999, the latest date that HTTP can express.
const HTTP_DATE_MS_MAX: u64 = 253_402_300_799_000;

/// Returns the content that applies to the caller, which may be a variant.
pub async fn get(call: Call) -> HttpResult {
    let _timer = call.services.metrics.nacos.http_read_time.start();
    Ok(match (call.services.reads.read(&call.caller, &call.key()?, call.non_blank("tag")).await?, call.api) {
        (Some(found), Api::V1) => content_response(call.api, found),
        (Some(found), api) => {
            render::offload(1, found.record.config.bytes, move || content_response(api, found)).await
        }
        (None, Api::V1) => (StatusCode::NOT_FOUND, plain_text(format!("{ABSENT}\n"))).into_response(),
        (None, Api::V2) => return Err(ErrorKind::NOT_FOUND.with_cause(ABSENT)),
        (None, Api::V3) => envelope(ErrorKind::NOT_FOUND.code, Some(ErrorKind::NOT_FOUND.title), Value::Null),
    })
}

/// Returns the base content with all its metadata.
pub async fn describe(call: Call) -> HttpResult {
    match (call.services.reads.describe(&call.caller, call.key()?, None).await?, call.api) {
        (Some(record), api) => {
            Ok(render::offload(1, record.config.bytes, move || api.bare(render::with_metadata(api, record)))
                .await)
        }
        (None, Api::V1) => Ok(call.api.bare(Value::Null)),
        (None, _) => Err(ErrorKind::NOT_FOUND.with_cause(ABSENT)),
    }
}

pub async fn catalog(call: Call) -> HttpResult {
    let config =
        call.services.reads.describe(&call.caller, call.key()?, None).await?.map(|record| record.config);
    let metadata = config
        .map(|config| render::merged(render::metadata(&config), json!({"type": config.config_type.name()})));
    Ok(call.api.wrapped(None, metadata))
}

pub async fn describe_beta(call: Call) -> HttpResult {
    let (api, message) = (call.api, Some("query beta ok"));
    let Some(record) =
        call.services.reads.describe(&call.caller, call.key()?, Some(VariantName::Beta)).await?
    else {
        return match api {
            Api::V1 => Ok(api.wrapped(message, Value::Null)),
            _ => Err(ErrorKind::NOT_FOUND.with_cause("the config has no beta")),
        };
    };
    let rule = record.rule.as_ref().map(|rule| match api {
        Api::V1 => json!({"betaIps": render::expression(rule)}),
        _ => json!({"grayName": rule.name().to_string(), "grayRule": render::gray_rule(rule)}),
    });
    let bytes = record.config.bytes;
    Ok(render::offload(1, bytes, move || {
        api.wrapped(message, render::merged(render::with_metadata(api, record), rule.into()))
    })
    .await)
}

pub async fn publish(mut call: Call) -> HttpResult {
    let _timer = call.services.metrics.nacos.http_write_time.start();
    let write = writes::publish(call.key()?, call.form.values.remove("content").unwrap_or_default(), &call)?;
    writes::submit(&call.services, &call.caller, write).await?;
    Ok(call.api.bare(true))
}

pub async fn remove(call: Call) -> HttpResult {
    writes::submit(&call.services, &call.caller, writes::remove(call.key()?, &call)?).await?;
    Ok(call.api.bare(true))
}

pub async fn stop_beta(call: Call) -> HttpResult {
    writes::submit(&call.services, &call.caller, writes::stop_beta(call.key()?, &call)).await?;
    Ok(call.api.wrapped(Some("stop beta ok"), true))
}

pub async fn remove_by_id(call: Call) -> HttpResult {
    let ids =
        Some(call.ids()?).filter(|ids| !ids.is_empty()).ok_or(ValidationError::Missing { field: "ids" })?;
    call.services.imports.remove_by_id(&call.caller, call.text("src_user").into(), ids).await?;
    Ok(call.api.wrapped(None, true))
}

fn content_response(api: Api, ReadResult { record, freshness }: ReadResult) -> Response {
    let Record { rule, config, content, .. } = &*record;
    let (is_beta, tag) = match rule {
        Some(Rule::Tag(tag)) => (false, Some(tag)),
        rule => (matches!(rule, Some(Rule::Beta(_))), None),
    };
    let flag = |is_set| if is_set { "true" } else { "" }.to_owned();
    let tag_header = tag.map(|tag| url_encoded(tag)).unwrap_or_default();
    let modified = UNIX_EPOCH + Duration::from_millis(config.origin.time_ms.min(HTTP_DATE_MS_MAX));
    let headers = [
        ("content-md5", config.md5.to_string()),
        ("config-type", config.config_type.name().into()),
        ("last-modified", httpdate::fmt_http_date(modified)),
        ("encrypted-data-key", config.encrypted_data_key.clone()),
        ("isbeta", flag(is_beta)),
        // Nacos 2.5 sends the header `tag`, and older versions `Vipserver-Tag`.
        ("tag", tag_header.clone()),
        (TAG_HEADER, tag_header),
        (STALE_HEADER, flag(freshness == Freshness::Stale)),
    ];
    let body = match api {
        Api::V1 => plain_text(content.as_str().to_owned()),
        Api::V2 => api.bare(content.as_str()),
        Api::V3 => api.bare(json!({
            "resultCode": 200,
            "errorCode": 0,
            "message": null,
            "requestId": null,
            "success": true,
            "content": content.as_str(),
            "encryptedDataKey": config.encrypted_data_key,
            "contentType": config.config_type.name(),
            "md5": config.md5.to_string(),
            "lastModified": config.origin.time_ms,
            "beta": is_beta,
            "tag": tag,
        })),
    };
    (AppendHeaders(headers.into_iter().filter(|(_, value)| !value.is_empty())), body).into_response()
}
