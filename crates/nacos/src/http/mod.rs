//! The HTTP routes of Nacos, below its context path. One handler serves an operation in every version.

mod accounts;
mod api;
mod call;
mod capacity;
mod configs;
mod error;
mod form;
mod history;
mod listeners;
mod login;
mod long_poll;
mod namespaces;
mod naming;
mod render;
mod search;
mod selectors;
mod server;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response, map_response_with_state};
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Extension, Router};
use base::env::Env;
use service::Services;

use self::api::Api;
pub use self::form::body_bytes_max;

const RETRY_DELAY: Duration = Duration::from_millis(500);

type Routes = Router<Arc<Services>>;

pub fn routes(env: Env) -> Routes {
    Router::new()
        .route("/serverlist", get(server::address_list).layer(Extension(Api::V1)))
        .merge(naming::prometheus().layer(Extension(Api::V1)))
        .nest("/v1", v1().layer(Extension(Api::V1)))
        .nest("/v2", v2().layer(Extension(Api::V2)).layer(map_response(error::errors_as_json)))
        .nest("/v3", v3().layer(Extension(Api::V3)).layer(map_response(error::errors_as_json)))
        .layer(map_response_with_state(env, error::denials_as_spring_403))
        .layer(map_response(api::add_headers))
        .layer(from_fn(slow_down_retries))
}

/// Whether an unknown path looks like a config request from an SDK with the wrong context path.
pub fn is_config_path(path: &str) -> bool {
    path.contains("/cs/config")
}

fn v1() -> Routes {
    let namespaces = get(selectors::get_namespaces)
        .post(namespaces::create)
        .put(namespaces::rename)
        .delete(namespaces::remove);
    Router::new()
        .nest("/ns", naming::v1())
        .route(
            "/cs/configs",
            get(selectors::get_configs).post(selectors::post_configs).delete(selectors::delete_configs),
        )
        .route("/cs/configs/catalog", get(configs::catalog))
        .route("/cs/configs/listener", get(listeners::by_config).post(long_poll::poll))
        .route("/cs/listener", get(listeners::by_client))
        .route("/cs/history", get(selectors::get_history))
        .route("/cs/history/previous", get(history::previous))
        .route("/cs/history/configs", get(history::configs))
        .route("/cs/capacity", get(capacity::get).post(capacity::set))
        .route("/cs/health", get(server::config_health))
        .route("/console/namespaces", namespaces)
        .route("/console/health/liveness", get(server::liveness))
        .route("/console/health/readiness", get(server::readiness))
        .route("/console/server/state", get(server::state))
        .route("/core/cluster/nodes", get(server::members))
        .route("/core/cluster/self", get(server::own_member))
        .route("/core/cluster/simple/nodes", get(server::member_addresses))
        .route("/core/cluster/health", get(server::own_health))
        .route("/auth/login", post(login::login))
        .route("/auth/users/login", post(login::login))
        .route("/auth/users/admin", post(login::create_first_admin))
        .route(
            "/auth/users",
            get(accounts::users)
                .post(accounts::create_user)
                .put(accounts::set_password)
                .delete(accounts::remove_user),
        )
        .route("/auth/users/search", get(accounts::user_names))
        .route("/auth/roles", get(accounts::bindings).post(accounts::bind).delete(accounts::unbind))
        .route("/auth/roles/search", get(accounts::role_names))
        .route(
            "/auth/permissions",
            get(selectors::get_permissions).post(accounts::grant).delete(accounts::revoke),
        )
}

fn v2() -> Routes {
    let namespace =
        get(namespaces::get).post(namespaces::create).put(namespaces::rename).delete(namespaces::remove);
    Router::new()
        .nest("/ns", naming::v2())
        .route("/cs/config", get(configs::get).post(selectors::publish).delete(selectors::remove))
        .route("/cs/config/searchDetail", get(search::with_content))
        .route("/cs/history", get(history::get))
        .route("/cs/history/list", get(history::list))
        .route("/cs/history/detail", get(history::detail))
        .route("/cs/history/previous", get(history::previous))
        .route("/cs/history/configs", get(history::configs))
        .route("/console/namespace", namespace)
        .route("/console/namespace/list", get(namespaces::list))
        .route("/console/health/liveness", get(server::liveness))
        .route("/console/health/readiness", get(server::readiness))
        .route("/core/cluster/node/list", get(server::members))
        .route("/core/cluster/node/self", get(server::own_member))
        .route("/core/cluster/node/self/health", get(server::own_health))
}

/// The v3 console routes are left out on purpose. A Terraform provider that finds one of them expects them
/// all, and otherwise falls back to v1.
fn v3() -> Routes {
    let namespace =
        get(namespaces::get).post(namespaces::create).put(namespaces::rename).delete(namespaces::remove);
    Router::new()
        .nest("/client/ns", naming::v3_client())
        .nest("/admin/ns", naming::v3_admin())
        .route("/client/cs/config", get(configs::get))
        .route("/admin/cs/config", get(configs::describe).post(selectors::publish).delete(selectors::remove))
        .route("/admin/cs/config/batch", delete(configs::remove_by_id))
        .route("/admin/cs/config/list", get(search::without_content))
        .route("/admin/cs/config/beta", get(configs::describe_beta).delete(configs::stop_beta))
        .route("/admin/cs/config/listener", get(listeners::by_config))
        .route("/admin/cs/config/export", get(transfer::export))
        .route("/admin/cs/config/import", post(transfer::import))
        .route("/admin/cs/config/clone", post(transfer::clone))
        .route("/admin/cs/listener", get(listeners::by_client))
        .route("/admin/cs/history", get(history::get))
        .route("/admin/cs/history/list", get(history::list))
        .route("/admin/cs/history/previous", get(history::previous))
        .route("/admin/cs/history/configs", get(history::configs))
        .route("/admin/cs/capacity", get(capacity::get).post(capacity::set))
        .route("/admin/core/namespace", namespace)
        .route("/admin/core/namespace/list", get(namespaces::list))
        .route("/admin/core/namespace/check", get(namespaces::check))
        .route("/admin/core/state", get(server::state))
        .route("/admin/core/state/liveness", get(server::liveness))
        .route("/admin/core/state/readiness", get(server::readiness))
        .route("/admin/core/cluster/node/list", get(server::members))
        .route("/admin/core/cluster/node/self", get(server::own_member))
        .route("/auth/user/login", post(login::login))
        .route("/auth/user/admin", post(login::create_first_admin))
        .route(
            "/auth/user",
            post(accounts::create_user).put(accounts::set_password).delete(accounts::remove_user),
        )
        .route("/auth/user/list", get(accounts::users))
        .route("/auth/user/search", get(accounts::user_names))
        .route("/auth/role", post(accounts::bind).delete(accounts::unbind))
        .route("/auth/role/list", get(accounts::bindings))
        .route("/auth/role/search", get(accounts::role_names))
        .route("/auth/permission", get(accounts::is_granted).post(accounts::grant).delete(accounts::revoke))
        .route("/auth/permission/list", get(accounts::grants))
}

/// Delays errors for the Node SDK, which retries without any delay after every status except 200 and 404.
async fn slow_down_retries(request: Request, next: Next) -> Response {
    let sdk = request.headers().get("Client-Version");
    let is_node_sdk = sdk.is_some_and(|sdk| sdk.as_bytes().starts_with(b"nodejs-diamond-client"));
    let response = next.run(request).await;
    if is_node_sdk && ![StatusCode::OK, StatusCode::NOT_FOUND].contains(&response.status()) {
        tokio::time::sleep(RETRY_DELAY).await;
    }
    response
}
