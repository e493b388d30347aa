//! The routes with which operators change instances.

use std::collections::BTreeSet;

use itertools::Itertools;
use model::ValidationError;
use model::naming::{Edit, Instance, MetadataEdit, OverridePatch, Required, Weight};
use serde_json::json;

use super::{parameters, render};
use crate::http::call::Call;
use crate::http::error::HttpResult;
use crate::naming::instance::InstanceJson;

/// As in Nacos, a weight or a switch that is left out is set to its default.
pub async fn replace(call: Call) -> HttpResult {
    let patch = OverridePatch {
        resets: true,
        weight: parameters::weight(&call)?.or(Some(Weight::ONE)),
        is_enabled: parameters::is_enabled(&call)?.or(Some(true)),
        metadata: parameters::metadata(&call)?.map(MetadataEdit::Replace),
    };
    set(call, Required::Service, patch).await
}

pub async fn patch(call: Call) -> HttpResult {
    let patch = OverridePatch {
        resets: false,
        weight: parameters::weight(&call)?,
        is_enabled: parameters::is_enabled(&call)?,
        metadata: parameters::metadata(&call)?.map(MetadataEdit::Replace),
    };
    set(call, Required::Instances, patch).await
}

pub async fn merge_metadata(call: Call) -> HttpResult {
    edit_metadata(call, MetadataEdit::Merge).await
}

pub async fn remove_metadata(call: Call) -> HttpResult {
    edit_metadata(call, MetadataEdit::Remove).await
}

pub async fn set_health(call: Call) -> HttpResult {
    let is_healthy =
        parameters::flag(&call, "healthy")?.ok_or(ValidationError::Missing { field: "healthy" })?;
    let edit = Edit::SetHealth { instance: parameters::instance_key(&call)?, is_healthy };
    call.services.naming.edits.edit(&call.caller, parameters::service(&call)?, edit).await?;
    Ok(render::ok(call.api))
}

async fn set(call: Call, required: Required, patch: OverridePatch) -> HttpResult {
    let edit = Edit::Override { required, instances: vec![parameters::instance_key(&call)?], patch };
    call.services.naming.edits.edit(&call.caller, parameters::service(&call)?, edit).await?;
    Ok(render::ok(call.api))
}

/// An empty list names all instances. Unlike in Nacos, a list that cannot be read does not.
async fn edit_metadata(call: Call, edit: fn(model::naming::Metadata) -> MetadataEdit) -> HttpResult {
    let metadata = parameters::metadata(&call)?.ok_or(ValidationError::Missing { field: "metadata" })?;
    let named: Vec<InstanceJson> = parameters::json(&call, "instances")?.unwrap_or_default();
    let named: BTreeSet<_> = named.iter().map(InstanceJson::key).try_collect()?;
    let patch = OverridePatch { metadata: Some(edit(metadata)), ..OverridePatch::default() };
    let is_wanted = |instance: &Instance| named.is_empty() || named.contains(&instance.key);
    let edits = &call.services.naming.edits;
    let updated = edits.override_where(&call.caller, parameters::service(&call)?, is_wanted, patch).await?;
    let updated = updated.iter().map(|Instance { key, is_ephemeral, .. }| {
        let kind = if *is_ephemeral { "ephemeral" } else { "persist" };
        format!("{}:{}:unknown:{}:{kind}", key.ip(), key.port(), key.cluster())
    });
    Ok(call.api.bare(json!({"updated": updated.collect_vec()})))
}
