//! raftconf's own HTTP routes: probes, metrics and `/api/v1`.

mod backup;
mod call;
mod cluster;
mod problem;
pub mod shapes;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};

use self::call::Asker;
use crate::service::Service;

/// `patience` is for each piece of a body that is streamed.
pub fn routes(patience: Duration) -> Router<Arc<Service>> {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/nacos/actuator/prometheus", get(metrics))
        .route("/api/v1/cluster", get(cluster::own_view))
        .route("/api/v1/cluster/members", get(cluster::status).post(cluster::add).delete(cluster::remove))
        .route("/api/v1/cluster/voters", post(cluster::promote))
        .route("/api/v1/cluster/leader", post(cluster::transfer))
        .route("/api/v1/cluster/verify", post(cluster::verify))
        .route("/api/v1/backup", get(backup::backup))
        .route("/api/v1/restore", post(move |call, body| backup::restore(call, body, patience)))
}

/// Whether the handler reads the body itself, as it may be of any size.
pub fn streams_body(path: &str) -> bool {
    path == "/api/v1/restore"
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, String) {
    match service.check_ready() {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}

async fn metrics(State(service): State<Arc<Service>>, Asker(caller): Asker) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        service.render_metrics(&caller).await,
    )
}
