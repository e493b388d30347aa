//! An operator's changes to instances.

use axum::Json;
use client::types::{Done, InstanceOverride, NewInstance};
use model::naming::{Instance, InstanceKey, Metadata, MetadataEdit, OverridePatch, ServiceKey, Weight};
use serde::Deserialize;
use utoipa::IntoParams;

use super::error::ApiResult;
use super::extract::{Call, JsonBody};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AddressQuery {
    #[param(example = "public/DEFAULT_GROUP/database")]
    service: String,
    #[param(example = "10.0.0.7:5432")]
    address: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HealthQuery {
    #[param(example = "public/DEFAULT_GROUP/database")]
    service: String,
    #[param(example = "10.0.0.7:5432")]
    address: String,
    healthy: bool,
}

/// Register a persistent instance
///
/// It stays until it is removed, and replaces any other persistent instance at its address.
#[utoipa::path(post, path = "/instance", request_body = NewInstance, responses((status = OK, description = "Done", body = Done)))]
pub async fn register_instance(JsonBody(call, new): JsonBody<NewInstance>) -> ApiResult<Done> {
    let instance = Instance {
        weight: new.weight.map_or(Ok(Weight::ONE), Weight::up_to_max)?,
        is_ephemeral: false,
        metadata: Metadata::new(new.metadata)?,
        ..Instance::new(InstanceKey::parse(&new.address, &new.cluster.unwrap_or_default())?)
    };
    call.services.naming.instances.register(&call.caller, ServiceKey::parse(&new.service)?, instance).await?;
    Ok(Json(Done {}))
}

/// Override an instance's weight or metadata, or take it out of rotation
///
/// The override takes precedence over what the provider registers. It lasts until a minute after the instance
/// has left.
#[utoipa::path(put, path = "/instance", request_body = InstanceOverride, responses((status = OK, description = "Done", body = Done)))]
pub async fn override_instance(JsonBody(call, change): JsonBody<InstanceOverride>) -> ApiResult<Done> {
    let patch = OverridePatch {
        resets: change.reset,
        weight: change.weight.map(Weight::up_to_max).transpose()?,
        is_enabled: change.enabled,
        metadata: change.metadata.map(Metadata::new).transpose()?.map(MetadataEdit::Merge),
    };
    let (service, address) = (ServiceKey::parse(&change.service)?, InstanceKey::parse(&change.address, "")?);
    call.services.naming.edits.override_at(&call.caller, service, address, patch).await?;
    Ok(Json(Done {}))
}

/// Remove a persistent instance
#[utoipa::path(delete, path = "/instance", params(AddressQuery), responses((status = OK, description = "Done", body = Done)))]
pub async fn remove_instance(Call { services, caller, parameters }: Call<AddressQuery>) -> ApiResult<Done> {
    let (service, address) =
        (ServiceKey::parse(&parameters.service)?, InstanceKey::parse(&parameters.address, "")?);
    services.naming.edits.deregister(&caller, service, address).await?;
    Ok(Json(Done {}))
}

/// Set the health of a persistent instance that is not probed
#[utoipa::path(put, path = "/instance/health", params(HealthQuery), responses((status = OK, description = "Done", body = Done)))]
pub async fn set_health(Call { services, caller, parameters }: Call<HealthQuery>) -> ApiResult<Done> {
    let (service, address) =
        (ServiceKey::parse(&parameters.service)?, InstanceKey::parse(&parameters.address, "")?);
    services.naming.edits.set_health(&caller, service, address, parameters.healthy).await?;
    Ok(Json(Done {}))
}
