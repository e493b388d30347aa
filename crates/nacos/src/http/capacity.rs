//! Quotas, which Nacos calls capacity. A limit of 0 means no limit.

use model::ValidationError;
use model::config::{NamespaceId, QuotaPatch};
use serde_json::json;

use super::call::Call;
use super::error::{ErrorKind, HttpError, HttpResult};
use crate::parameters::Parameters;

pub async fn get(call: Call) -> HttpResult {
    let id = namespace(&call)?;
    let quota = call.services.namespaces.quota(&call.caller, id.clone()).await?;
    let rendered = json!({
        call.api.parameter_names("tenant")[0]: call.api.namespace(id.as_str()),
        "quota": quota.configs_max,
        "usage": quota.configs,
        "maxSize": quota.content_bytes_max,
        "maxAggrCount": 0,
        "maxAggrSize": 0,
    });
    Ok(call.api.wrapped(None, rendered))
}

pub async fn set(call: Call) -> HttpResult {
    let patch = QuotaPatch { configs_max: call.number("quota")?, content_bytes_max: call.number("maxSize")? };
    if patch.configs_max.is_none() && patch.content_bytes_max.is_none() {
        return Err(ValidationError::Missing { field: "quota or maxSize" }.into());
    }
    call.services.namespaces.set_quota(&call.caller, namespace(&call)?, patch).await?;
    Ok(call.api.wrapped(None, true))
}

fn namespace(call: &Call) -> Result<NamespaceId, HttpError> {
    match (call.non_blank("tenant"), call.non_blank("group")) {
        (None, Some(_)) => {
            Err(ErrorKind::NOT_SERVED.with_cause("a group has no quota here; name a namespace"))
        }
        _ => Ok(NamespaceId::new(call.required("tenant")?)?),
    }
}
