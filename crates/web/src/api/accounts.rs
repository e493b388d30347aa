//! Logins, users, roles and grants. Passwords are sent in the body, because proxies log URLs.

use std::sync::Arc;

use axum::Json;
use axum::response::Response;
use client::types;
use client::types::{Accounts, AccountsChanged, Done, ImportedUser, Login, Logout, Session, User};
use itertools::Itertools;
use model::ValidationError;
use model::auth::{AccountEdit, Caller, Credentials, Grant};
use serde::Deserialize;
use service::{AccountList, AccountsChange, CutOffClients, Services};
use utoipa::IntoParams;

use super::error::{ApiError, ApiResult};
use super::extract::{Call, JsonBody, NoParameters, sized_json};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UserQuery {
    user: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BindingQuery {
    role: String,
    user: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RoleQuery {
    role: String,
}

/// Get a token
#[utoipa::path(post, path = "/login", request_body = Login, responses((status = OK, description = "A token that is valid on every node", body = Session)))]
pub async fn log_in(JsonBody(call, Login { user, password }): JsonBody<Login>) -> ApiResult<Session> {
    let credentials = Credentials::Password(Arc::new(model::auth::Login { user, password }));
    let session = call.services.accounts.log_in(&Caller { credentials, ..call.caller }).await?;
    Ok(Json(Session { token: session.token, expires_in: session.ttl.as_secs() }))
}

/// Revoke a token on all nodes
#[utoipa::path(post, path = "/logout", request_body = Logout, responses((status = OK, description = "The token is revoked, or was already invalid", body = Done)))]
pub async fn log_out(JsonBody(call, Logout { token }): JsonBody<Logout>) -> ApiResult<Done> {
    call.services
        .accounts
        .log_out(&Caller { credentials: Credentials::Token(token.into()), ..call.caller })
        .await?;
    Ok(Json(Done {}))
}

/// List the users with their roles, and the grants
#[utoipa::path(get, path = "/accounts", responses((status = OK, description = "All users and grants", body = Accounts)))]
pub async fn list_accounts(call: Call<NoParameters>) -> Result<Response, ApiError> {
    let AccountList { users, bindings, grants } = call.services.accounts.list_accounts(&call.caller).await?;
    Ok(sized_json(bindings.len() + grants.len(), 0, move || {
        let mut roles = bindings.into_iter().map(|(role, user)| (user, role)).into_group_map();
        let users =
            users.into_iter().map(|name| User { roles: roles.remove(&name).unwrap_or_default(), name });
        let grants = grants.into_iter().map(|(role, Grant { resource, rights, .. })| types::Grant {
            role,
            resource,
            action: rights.name().into(),
        });
        Accounts { users: users.collect(), grants: grants.collect() }
    })
    .await)
}

/// Create a user
#[utoipa::path(post, path = "/users", request_body = Login, responses((status = OK, description = "Done", body = Done)))]
pub async fn create_user(JsonBody(call, Login { user, password }): JsonBody<Login>) -> ApiResult<Done> {
    call.services.accounts.create_user(&call.caller, user, &password).await?;
    Ok(Json(Done {}))
}

/// Create a user from the bcrypt password hash that Nacos stores
#[utoipa::path(post, path = "/users/import", request_body = ImportedUser, responses((status = OK, description = "Done", body = Done)))]
pub async fn import_user(
    JsonBody(call, ImportedUser { user, bcrypt }): JsonBody<ImportedUser>,
) -> ApiResult<Done> {
    call.services.accounts.import_user(&call.caller, user, bcrypt).await?;
    Ok(Json(Done {}))
}

/// Set a user's password and revoke the user's tokens
#[utoipa::path(put, path = "/users", request_body = Login, responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn set_password(
    JsonBody(call, Login { user, password }): JsonBody<Login>,
) -> ApiResult<AccountsChanged> {
    match call.services.accounts.set_password(&call.caller, user, &password).await? {
        Some(change) => report(&call.services, change).await,
        None => Ok(Json(AccountsChanged { unchanged: true, ..AccountsChanged::default() })),
    }
}

/// Remove a user
#[utoipa::path(delete, path = "/users", params(UserQuery), responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn remove_user(call: Call<UserQuery>) -> ApiResult<AccountsChanged> {
    edit(call, |UserQuery { user }| Ok(AccountEdit::RemoveUser { user })).await
}

/// Give a role to a user
#[utoipa::path(post, path = "/users/roles", params(BindingQuery), responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn give_role(call: Call<BindingQuery>) -> ApiResult<AccountsChanged> {
    edit(call, |BindingQuery { role, user }| Ok(AccountEdit::Bind { role, user })).await
}

/// Take a role from a user
#[utoipa::path(delete, path = "/users/roles", params(BindingQuery), responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn take_role(call: Call<BindingQuery>) -> ApiResult<AccountsChanged> {
    edit(call, |BindingQuery { role, user }| Ok(AccountEdit::Unbind { role, user })).await
}

/// Remove a role from all users, with its grants
#[utoipa::path(delete, path = "/roles", params(RoleQuery), responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn remove_role(call: Call<RoleQuery>) -> ApiResult<AccountsChanged> {
    edit(call, |RoleQuery { role }| Ok(AccountEdit::RemoveRole { role })).await
}

/// Grant a right to a role
#[utoipa::path(post, path = "/grants", params(types::Grant), responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn grant(call: Call<types::Grant>) -> ApiResult<AccountsChanged> {
    edit(call, |types::Grant { role, resource, action }| {
        Ok(AccountEdit::Grant { role, grant: Grant::parse(&resource, &action)? })
    })
    .await
}

/// Revoke a grant
#[utoipa::path(delete, path = "/grants", params(types::Grant), responses((status = OK, description = "Done", body = AccountsChanged)))]
pub async fn revoke(call: Call<types::Grant>) -> ApiResult<AccountsChanged> {
    edit(call, |types::Grant { role, resource, action }| {
        Ok(AccountEdit::Revoke { role, grant: Grant::parse(&resource, &action)? })
    })
    .await
}

async fn edit<P>(
    call: Call<P>,
    parse_edit: fn(P) -> Result<AccountEdit, ValidationError>,
) -> ApiResult<AccountsChanged> {
    report(
        &call.services,
        call.services.accounts.edit_accounts(&call.caller, parse_edit(call.parameters)?).await?,
    )
    .await
}

async fn report(services: &Services, change: AccountsChange) -> ApiResult<AccountsChanged> {
    let CutOffClients { count, silent } = services.accounts.count_cut_off(change).await;
    Ok(Json(AccountsChanged { cut_off: count, silent_nodes: silent, unchanged: false }))
}
