//! SDKs that are given a user name log in first, so these routes answer although no call needs a token.

use axum::Json;
use serde_json::{Value, json};

use super::form::Form;
use crate::domain::Invalid;
use crate::nacos::Failure;
use crate::nacos::writes::Parameters;

/// Short, as the token proves nothing.
const TOKEN_TTL_SECONDS: u32 = 300;

pub async fn login(form: Form) -> Result<Json<Value>, Failure> {
    if let Some(field) = ["username", "password"].into_iter().find(|name| form.get(name).is_none()) {
        return Err(Invalid::Missing { field }.into());
    }
    Ok(Json(json!({"accessToken": "auth-is-off", "tokenTtl": TOKEN_TTL_SECONDS, "globalAdmin": true})))
}
