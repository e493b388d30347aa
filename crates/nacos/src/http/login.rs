use std::sync::Arc;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use model::auth::{Caller, Credentials, Denied, Login};
use serde_json::{Value, json};
use service::{ServiceError, Session};

use super::Answer;
use super::api::{envelope, plain_text};
use super::call::Call;

/// Its answer has no envelope, in any version.
pub async fn login(call: Call) -> Answer {
    // A token that comes along is no password, or it could be renewed for ever.
    let (user, password) = (call.required("username")?, call.required("password")?.into());
    let credentials = Credentials::Password(Arc::new(Login { user: user.into(), password }));
    match call.services.accounts.log_in(&Caller { credentials, ..call.caller.clone() }).await {
        Ok(Session { token, life, is_admin }) => {
            let body = json!({"accessToken": token, "tokenTtl": life.as_secs(), "globalAdmin": is_admin, "username": user});
            Ok(([(header::AUTHORIZATION, format!("Bearer {token}"))], Json(body)).into_response())
        }
        Err(ServiceError::Denied(wrong @ Denied::WrongPassword)) => {
            Ok((StatusCode::FORBIDDEN, plain_text(format!("user not found! {wrong}\n"))).into_response())
        }
        Err(error) => Err(error.into()),
    }
}

/// In Nacos whoever calls this first becomes the admin. Here it never makes one.
pub async fn found_admin(call: Call) -> Answer {
    if !call.services.accounts.has_accounts() {
        return Err(ServiceError::from(Denied::NoAccounts).into());
    }
    Ok(envelope(409, Some("there is an admin already"), Value::Null))
}
