//! Quotas, which Nacos calls capacity. A bound of 0 is none.

use model::ValidationError;
use model::config::{NamespaceId, QuotaPatch};
use serde_json::json;

use super::Answer;
use super::call::Call;
use super::problem::{Kind, Problem};
use crate::parameters::Parameters;

pub async fn get(call: Call) -> Answer {
    let id = namespace(&call)?;
    let quota = call.services.namespaces.quota(&call.caller, id.clone()).await?;
    let shown = json!({
        call.api.spellings("tenant")[0]: call.api.namespace(id.as_str()),
        "quota": quota.configs_max,
        "usage": quota.configs,
        "maxSize": quota.content_bytes_max,
        "maxAggrCount": 0,
        "maxAggrSize": 0,
    });
    Ok(call.api.wrapped(None, shown))
}

pub async fn set(call: Call) -> Answer {
    let patch = QuotaPatch { configs_max: call.number("quota")?, content_bytes_max: call.number("maxSize")? };
    if patch.configs_max.is_none() && patch.content_bytes_max.is_none() {
        return Err(ValidationError::Missing { field: "quota or maxSize" }.into());
    }
    call.services.namespaces.set_quota(&call.caller, namespace(&call)?, patch).await?;
    Ok(call.api.wrapped(None, true))
}

fn namespace(call: &Call) -> Result<NamespaceId, Problem> {
    match (call.given("tenant"), call.given("group")) {
        (None, Some(_)) => Err(Kind::NOT_SERVED.because("a group has no quota here; name a namespace")),
        _ => Ok(NamespaceId::new(call.required("tenant")?)?),
    }
}
