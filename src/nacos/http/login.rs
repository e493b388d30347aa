//! SDKs that are given a user name log in first, so these routes answer although no call needs a token.

use axum::Json;
use serde_json::{Value, json};

use super::call::Call;
use super::problem::Problem;

/// Short, as the token proves nothing.
const TOKEN_TTL_SECONDS: u32 = 300;

pub async fn login(call: Call) -> Result<Json<Value>, Problem> {
    call.required("username").and(call.required("password"))?;
    Ok(Json(json!({"accessToken": "auth-is-off", "tokenTtl": TOKEN_TTL_SECONDS, "globalAdmin": true})))
}
