//! The web console. Its pages are rendered here, and work without their script. Like every front door, it
//! calls the service and has no rules of its own.

mod cookies;
mod frame;
mod language;
mod line_diff;
mod line_ends;
mod long_texts;
mod pages;
mod parts;
mod side;
mod trouble;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::middleware::from_fn_with_state;
use axum::response::{Redirect, Response};
use axum::routing::{MethodRouter, get, post};

use self::pages::{
    accounts, canary, cluster, compare, config, configs, editor, history, namespaces, rollback, rollout,
    session, transfer,
};
use self::trouble::Trouble;
use crate::service::Service;

type Answer = Result<Response, Trouble>;

pub fn routes(service: Arc<Service>) -> Router<Arc<Service>> {
    let home = || get(Redirect::temporary("/"));
    Router::new()
        .route("/", get(configs::list))
        .route("/console/config", get(config::show))
        .route("/console/config/remove", post(config::remove))
        .route("/console/edit", get(editor::open).post(editor::submit))
        .route("/console/history", get(history::timeline))
        .route("/console/diff", get(compare::versions))
        .route("/console/compare", get(compare::namespaces))
        .route("/console/rollback", get(rollback::review_config).post(rollback::config))
        .route("/console/release", get(rollback::review_release).post(rollback::release))
        .route("/console/rollout", get(rollout::show))
        .route("/console/canary/widen", post(canary::widen))
        .route("/console/canary/promote", get(canary::review_promotion).post(canary::promote))
        .route("/console/canary/abort", post(canary::abort))
        .route("/console/import", get(transfer::choose_import).post(transfer::import))
        .route("/console/export", get(transfer::choose_export))
        .route("/console/export.zip", get(transfer::export))
        .route("/console/cluster", get(cluster::show))
        .route("/console/namespaces", get(namespaces::list))
        .route("/console/namespace", get(namespaces::open).post(namespaces::save))
        .route("/console/namespace/remove", post(namespaces::remove))
        .route("/console/accounts", get(accounts::list).post(accounts::change))
        .route("/console/password", get(accounts::ask_password).post(accounts::set_password))
        .route("/console/login", get(session::ask).post(session::log_in))
        .route("/console/logout", post(session::log_out))
        .route("/console/preferences", post(session::prefer))
        .route_layer(from_fn_with_state(service, frame::surround))
        .route("/console/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route(
            "/console/script.js",
            asset("text/javascript; charset=utf-8", include_str!("assets/script.js")),
        )
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/nacos", home())
        .route("/nacos/", home())
        .route("/nacos/index.html", home())
}

/// Pages name these with a digest of their content, so a browser may keep them.
fn asset(media_type: &'static str, content: &'static str) -> MethodRouter<Arc<Service>> {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "max-age=3600"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get((headers, content))
}
