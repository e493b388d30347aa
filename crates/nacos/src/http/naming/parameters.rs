//! Reads the parameters of service discovery.

use model::ValidationError;
use model::naming::{Instance, InstanceKey, Metadata, ServiceKey, Weight};
use serde::de::DeserializeOwned;

use crate::http::api::Api;
use crate::http::call::Call;
use crate::http::error::{ErrorKind, HttpError};
use crate::naming::names::Window;
use crate::parameters::{Parameters, items};
use crate::string_map::StringMap;

pub fn service(call: &Call) -> Result<ServiceKey, ValidationError> {
    ServiceKey::with_grouped_name(
        call.text("tenant").trim(),
        call.text("group").trim(),
        call.text("serviceName").trim(),
    )
}

pub fn cluster(call: &Call) -> &str {
    call.non_blank("clusterName").unwrap_or(call.text("cluster")).trim()
}

pub fn instance_key(call: &Call) -> Result<InstanceKey, HttpError> {
    let port = port(call, "port")?.ok_or(ValidationError::Missing { field: "port" })?;
    Ok(InstanceKey::new(call.text("ip").trim(), port, cluster(call))?)
}

pub fn instance(call: &Call) -> Result<Instance, HttpError> {
    Ok(Instance {
        weight: weight(call)?.unwrap_or(Weight::ONE),
        is_healthy: flag(call, "healthy")?.unwrap_or(true),
        is_enabled: is_enabled(call)?.unwrap_or(true),
        is_ephemeral: is_ephemeral(call)?,
        metadata: metadata(call)?.unwrap_or_default(),
        ..Instance::new(instance_key(call)?)
    })
}

pub fn is_ephemeral(call: &Call) -> Result<bool, HttpError> {
    Ok(flag(call, "ephemeral")?.unwrap_or(true))
}

/// SDKs send `enable`.
pub fn is_enabled(call: &Call) -> Result<Option<bool>, HttpError> {
    Ok(flag(call, "enabled")?.or(flag(call, "enable")?))
}

pub fn weight(call: &Call) -> Result<Option<Weight>, ValidationError> {
    let parse = |text: &str| Weight::up_to_max(text.trim().parse().map_err(|_| ValidationError::Weight)?);
    call.non_blank("weight").map(parse).transpose()
}

pub fn port(call: &Call, name: &str) -> Result<Option<u16>, HttpError> {
    let parse = |text: &str| {
        let invalid = |_| {
            ErrorKind::INVALID
                .with_cause(format_args!("{name} has \"{text:.40}\"; give a number up to 65535"))
        };
        text.trim().parse().map_err(invalid)
    };
    call.non_blank(name).map(parse).transpose()
}

/// The Python SDK writes `True`. Nacos would take a misspelt value for `false`, and so disable an instance.
pub fn flag(call: &Call, name: &str) -> Result<Option<bool>, HttpError> {
    let parse = |text: &str| match text.trim().to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" | "y" | "t" => Ok(true),
        "false" | "0" | "no" | "off" | "n" | "f" => Ok(false),
        _ => {
            Err(ErrorKind::INVALID.with_cause(format_args!("{name} has \"{text:.40}\"; give true or false")))
        }
    };
    call.non_blank(name).map(parse).transpose()
}

/// Reads a JSON object, or `name=value,name=value`. The Go SDK sends `null` for none.
pub fn metadata(call: &Call) -> Result<Option<Metadata>, HttpError> {
    let Some(text) = call.non_blank("metadata").map(str::trim) else {
        return Ok(None);
    };
    if text.starts_with('{') || text == "null" {
        return Ok(Some(Metadata::new(
            json::<Option<StringMap>>(call, "metadata")?.flatten().unwrap_or_default().0,
        )?));
    }
    let pairs: Option<Vec<_>> =
        items(text).take(Metadata::ENTRIES_MAX + 1).map(|pair| pair.split_once('=')).collect();
    let invalid =
        || ErrorKind::INVALID.with_cause("write the metadata as a JSON object, or as name=value,name=value");
    Ok(Some(Metadata::new(
        pairs.ok_or_else(invalid)?.into_iter().map(|(name, value)| (name.trim(), value.trim())),
    )?))
}

pub fn json<T: DeserializeOwned>(call: &Call, name: &str) -> Result<Option<T>, HttpError> {
    let invalid = |error| {
        ErrorKind::INVALID.with_cause(format_args!("{name} is not the JSON that Nacos takes: {error:.300}"))
    };
    call.non_blank(name)
        .map(|text| serde_json::from_str(text).map_err(|error| invalid(error.to_string())))
        .transpose()
}

pub fn window(call: &Call, default_size: i64) -> Result<Window, HttpError> {
    Ok(Window {
        number: call.number("pageNo")?.unwrap_or(1),
        size: call.number("pageSize")?.unwrap_or(default_size),
    })
}

/// Blank means all clusters, except in v3.
pub fn listed_clusters(call: &Call) -> &str {
    let default = if call.api == Api::V3 { InstanceKey::DEFAULT_CLUSTER } else { "" };
    call.non_blank("clusterName").unwrap_or(default)
}
