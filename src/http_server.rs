//! Serves the HTTP port: the routes of Nacos, our own, and the console.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tower::ServiceExt;

use crate::doors::{Doors, Protocol, Socket, Visit};
use crate::metrics::METRICS;
use crate::{api, console, nacos};

/// The 1.x Python SDK puts content in the URL, which may have 64 KiB.
const HEAD_BYTES_MAX: usize = 128 << 10;

pub async fn serve(listener: TcpListener, doors: Arc<Doors>) {
    let routes = nacos::http::routes()
        .merge(api::routes(doors.timeout()))
        .merge(console::routes(doors.service.clone()))
        .route_layer(from_fn(count))
        .fallback((StatusCode::NOT_FOUND, "this route is not served here\n"));
    // The door has bounded the body.
    let routes = routes.layer(DefaultBodyLimit::disable()).with_state(doors.service.clone());
    doors
        .accept(listener, Protocol::Http, move |socket, visit| {
            serve_connection(socket, visit, routes.clone())
        })
        .await;
}

async fn count(route: MatchedPath, request: Request, next: Next) -> Response {
    let (since, method) = (Instant::now(), request.method().clone());
    let response = next.run(request).await;
    // A caller can make up any number of methods that no route takes.
    let method = ["GET", "HEAD", "POST", "PUT", "DELETE"]
        .into_iter()
        .find(|known| *known == method)
        .unwrap_or("OTHER");
    METRICS.nacos.count_http(
        method,
        route.as_str().trim_start_matches("/nacos"),
        response.status().as_u16(),
        since.elapsed(),
    );
    response
}

async fn serve_connection(socket: Socket, visit: Arc<Visit>, routes: Router) {
    let handle = service_fn(|request: Request<_>| {
        let (visit, routes) = (visit.clone(), routes.clone());
        async move {
            let answer = |request: Request| routes.oneshot(request).map(IntoResponse::into_response);
            if api::streams_body(request.uri().path()) {
                return Ok::<_, Infallible>(visit.stream(request, answer).await);
            }
            let bytes_max = api::body_bytes_max(request.uri().path())
                .unwrap_or_else(|| nacos::http::body_bytes_max(request.headers()));
            Ok(visit.call(request, bytes_max, |whole| answer(whole.into())).await)
        }
    });
    let mut http1 = http1::Builder::new();
    http1.timer(TokioTimer::new()).header_read_timeout(visit.doors.timeout()).max_buf_size(HEAD_BYTES_MAX);
    let mut served = std::pin::pin!(http1.serve_connection(TokioIo::new(socket), handle));
    if visit.doors.closing.run_until_cancelled(served.as_mut()).await.is_none() {
        served.as_mut().graceful_shutdown();
        served.await.ok();
    }
}
