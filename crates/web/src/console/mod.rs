//! The web console. Its pages are rendered here, and work without their script. Like every front door, it
//! calls the service and has no rules of its own.
//!
//! All pages are directly in `/console/` and all links are relative, so a proxy may put them below any path.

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
use service::Services;

use self::pages::{
    accounts, canary, cluster, compare, config, configs, editor, history, namespaces, rollback, rollout,
    session, transfer,
};
use self::trouble::Trouble;

type Answer = Result<Response, Trouble>;

pub fn routes(services: Arc<Services>) -> Router<Arc<Services>> {
    Router::new()
        .route("/console/", get(configs::list))
        .route("/console/config", get(config::show))
        .route("/console/remove-config", post(config::remove))
        .route("/console/edit", get(editor::open).post(editor::submit))
        .route("/console/history", get(history::timeline))
        .route("/console/diff", get(compare::versions))
        .route("/console/compare", get(compare::namespaces))
        .route("/console/rollback", get(rollback::review_config).post(rollback::config))
        .route("/console/release", get(rollback::review_release).post(rollback::release))
        .route("/console/rollout", get(rollout::show))
        .route("/console/widen-canary", post(canary::widen))
        .route("/console/promote-canary", get(canary::review_promotion).post(canary::promote))
        .route("/console/abort-canary", post(canary::abort))
        .route("/console/import", get(transfer::choose_import).post(transfer::import))
        .route("/console/export", get(transfer::choose_export))
        .route("/console/export.zip", get(transfer::export))
        .route("/console/cluster", get(cluster::show))
        .route("/console/namespaces", get(namespaces::list))
        .route("/console/namespace", get(namespaces::open).post(namespaces::save))
        .route("/console/remove-namespace", post(namespaces::remove))
        .route("/console/accounts", get(accounts::list).post(accounts::change))
        .route("/console/password", get(accounts::ask_password).post(accounts::set_password))
        .route("/console/login", get(session::ask).post(session::log_in))
        .route("/console/logout", post(session::log_out))
        .route("/console/preferences", post(session::prefer))
        .route_layer(from_fn_with_state(services, frame::surround))
        .route("/console/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route(
            "/console/script.js",
            asset("text/javascript; charset=utf-8", include_str!("assets/script.js")),
        )
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/console", lead_to("console/"))
        .route("/index.html", lead_to("console/"))
}

/// Leads from `base` to the console below it, with and without a slash. `base` is empty or a context path.
pub fn entrances(base: &str) -> Router<Arc<Services>> {
    let with_slash = Router::new().route(&format!("{base}/"), lead_to("console/"));
    match base.rsplit_once('/') {
        Some((_, last)) => with_slash.route(base, lead_to(&format!("{last}/console/"))),
        None => with_slash,
    }
}

/// Whether the console serves this path, and so checks that a form sent to it is one of its own.
pub fn serves(path: &str) -> bool {
    path.starts_with("/console/")
}

fn lead_to(page: &str) -> MethodRouter<Arc<Services>> {
    get(Redirect::temporary(page))
}

/// Pages name these with a digest of their content, so a browser may keep them.
fn asset(media_type: &'static str, content: &'static str) -> MethodRouter<Arc<Services>> {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "max-age=3600"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get((headers, content))
}
