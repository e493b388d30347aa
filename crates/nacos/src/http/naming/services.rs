//! Creating, reading, changing and removing services.

use model::ValidationError;
use model::naming::{Cluster, Edit, HealthCheck, InstanceKey, Presence, ProtectThreshold, SettingsPatch};
use serde::Deserialize;
use serde_json::json;

use super::{parameters, render};
use crate::http::api::{Api, marked};
use crate::http::call::Call;
use crate::http::error::{ErrorKind, HttpError, HttpResult};
use crate::naming::names::{self, NamePage};
use crate::parameters::Parameters;

const PAGE_SIZE: i64 = 20;

/// A selector or a health checker.
#[derive(Deserialize)]
struct Typed {
    r#type: String,
    path: Option<String>,
    headers: Option<String>,
}

pub async fn get(call: Call) -> HttpResult {
    let key = parameters::service(&call)?;
    let (service, _) = call.services.naming.catalog.service(&call.caller, &key).await?;
    Ok(call.api.bare(render::service(call.api, &key, &service)))
}

pub async fn names(call: Call) -> HttpResult {
    let (group, window) =
        ([call.text("tenant").trim(), call.text("group").trim()], parameters::window(&call, PAGE_SIZE)?);
    let NamePage { count, names, freshness } =
        names::list(&call.services, &call.caller, group, window).await?;
    let field = if call.api == Api::V1 { "doms" } else { "services" };
    Ok(marked(freshness, call.api.bare(json!({"count": count, field: names}))))
}

pub async fn create(call: Call) -> HttpResult {
    let patch = settings(&call)?;
    edit(call, Edit::Set { expected: Presence::Absent, patch }).await
}

pub async fn update(call: Call) -> HttpResult {
    let patch = settings(&call)?;
    edit(call, Edit::Set { expected: Presence::Present, patch }).await
}

pub async fn remove(call: Call) -> HttpResult {
    edit(call, Edit::Remove).await
}

pub async fn set_cluster(call: Call) -> HttpResult {
    let name = InstanceKey::cluster_name(call.required("clusterName")?.trim())?;
    let uses_own_port = parameters::flag(&call, "useInstancePort4Check")?.unwrap_or(true);
    let check_port = match parameters::port(&call, "checkPort")? {
        _ if uses_own_port => None,
        port => Some(port.ok_or(ValidationError::Missing { field: "checkPort" })?),
    };
    let cluster = Cluster {
        check: health_check(&call)?,
        check_port,
        metadata: parameters::metadata(&call)?.unwrap_or_default(),
    };
    let patch = SettingsPatch { clusters: [(name.into(), cluster)].into(), ..SettingsPatch::default() };
    edit(call, Edit::Set { expected: Presence::Any, patch }).await
}

async fn edit(call: Call, edit: Edit) -> HttpResult {
    call.services.naming.edits.edit(&call.caller, parameters::service(&call)?, edit).await?;
    Ok(render::ok(call.api))
}

/// As in Nacos, what is left out is set to its default.
fn settings(call: &Call) -> Result<SettingsPatch, HttpError> {
    if parameters::json::<Typed>(call, "selector")?.is_some_and(|selector| selector.r#type != "none") {
        return Err(
            ErrorKind::BAD_SELECTOR.with_cause("only the selector none is served, as the others need a CMDB")
        );
    }
    let share = call.non_blank("protectThreshold").map_or(Ok(0.0), |text| text.trim().parse::<f32>());
    Ok(SettingsPatch {
        protect_threshold: Some(ProtectThreshold::try_from(
            share.map_err(|_| ValidationError::ProtectThreshold)?,
        )?),
        metadata: Some(parameters::metadata(call)?.unwrap_or_default()),
        ..SettingsPatch::default()
    })
}

fn health_check(call: &Call) -> Result<HealthCheck, HttpError> {
    let checker = parameters::json(call, "healthChecker")?;
    let Typed { r#type, path, headers } =
        checker.ok_or(ValidationError::Missing { field: "healthChecker" })?;
    match r#type.to_ascii_uppercase().as_str() {
        "TCP" => Ok(HealthCheck::Tcp),
        "NONE" => Ok(HealthCheck::None),
        "HTTP" => Ok(HealthCheck::http(
            path.as_deref().unwrap_or_default(),
            headers.as_deref().unwrap_or_default(),
        )?),
        _ => Err(ErrorKind::INVALID.with_cause("the type of the health checker must be TCP, HTTP or NONE")),
    }
}
