//! Listing, creating, renaming and removing namespaces.

use model::config::{Namespace, NamespaceEdit, NamespaceId};
use model::{ApplyError, ValidationError};
use serde_json::{Value, json};
use service::{NamespaceStatus, ServiceError};

use super::api::Api;
use super::call::Call;
use super::error::{ErrorKind, HttpResult};
use super::render::or_null;
use crate::parameters::Parameters;

/// The quota that Nacos shows for every namespace, although by default it enforces none.
const NOMINAL_QUOTA: u64 = 200;

pub async fn list(call: Call) -> HttpResult {
    let all = call.services.namespaces.namespaces(&call.caller).await?;
    Ok(call.api.wrapped(None, Value::from_iter(all.iter().map(|status| to_json(call.api, status)))))
}

pub async fn get(call: Call) -> HttpResult {
    let id = NamespaceId::new(id(&call)?)?;
    let status = call.services.namespaces.namespace(&call.caller, id.clone()).await?;
    Ok(call
        .api
        .bare(to_json(call.api, &status.ok_or(ServiceError::Refused(ApplyError::NoSuchNamespace(id)))?)))
}

/// Checks whether an id is taken. An empty id, which asks for a random one, never is.
pub async fn check(call: Call) -> HttpResult {
    let id = id(&call)?;
    let is_taken = !id.is_empty()
        && call.services.namespaces.namespace(&call.caller, NamespaceId::new(id)?).await?.is_some();
    Ok(if call.api == Api::V1 { call.api.bare(is_taken) } else { call.api.bare(u8::from(is_taken)) })
}

pub async fn create(call: Call) -> HttpResult {
    let id = match id(&call).unwrap_or_default() {
        "" => uuid::Builder::from_random_bytes(call.services.env.random_bytes()).into_uuid().to_string(),
        id => id.into(),
    };
    edit(&call, &id, NamespaceEdit::Create(namespace(&call))).await
}

pub async fn rename(call: Call) -> HttpResult {
    edit(&call, id(&call)?, NamespaceEdit::Rename(namespace(&call))).await
}

pub async fn remove(call: Call) -> HttpResult {
    edit(&call, id(&call)?, NamespaceEdit::Remove).await
}

async fn edit(call: &Call, id: &str, edit: NamespaceEdit) -> HttpResult {
    match call.services.namespaces.edit_namespace(&call.caller, NamespaceId::new(id)?, edit).await {
        Err(ServiceError::Refused(_)) if call.api == Api::V1 => Ok(call.api.bare(false)),
        Err(error @ ServiceError::Refused(ApplyError::NamespaceExists(_))) if call.api == Api::V3 => {
            Err(ErrorKind::NAMESPACE_EXISTS.with_cause(error))
        }
        edited => Ok(edited.map(|()| call.api.bare(true))?),
    }
}

/// Returns the namespace id, for which v1 uses a different parameter name in each operation.
fn id(call: &Call) -> Result<&str, ValidationError> {
    let id =
        call.non_blank("customNamespaceId").or(call.non_blank("namespaceId")).or(call.non_blank("namespace"));
    id.map_or_else(|| call.required("customNamespaceId").or(call.required("namespaceId")), Ok).map(str::trim)
}

fn namespace(call: &Call) -> Namespace {
    let name = call.non_blank("namespaceName").unwrap_or(call.text("namespaceShowName"));
    Namespace { name: name.into(), description: call.text("namespaceDesc").into() }
}

fn to_json(api: Api, NamespaceStatus { id, namespace, quota, is_created, .. }: &NamespaceStatus) -> Value {
    let description =
        if id.is_default() { Some("Default Namespace") } else { or_null(&namespace.description) };
    let mut rendered = json!({
        "namespace": api.namespace(id.as_str()),
        "namespaceShowName": namespace.name,
        "namespaceDesc": description,
        "quota": if quota.configs_max > 0 { quota.configs_max } else { NOMINAL_QUOTA },
        "configCount": quota.configs,
        "type": if id.is_default() { 0 } else if api == Api::V3 { 1 } else { 2 },
    });
    // Nacos lists only namespaces that were created, so the extra field appears only on the others.
    if !is_created {
        rendered["created"] = false.into();
    }
    rendered
}
