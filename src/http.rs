//! Puts the front ends on the HTTP port: the routes of Nacos, our own API, and the console.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use gateway::{
    Accepted, ChecksCsrfToken, ContextPath, Gateway, HttpConnection, Protocol, Socket, serve_http1,
};
use hyper::body::Incoming;
use itertools::Itertools;
use service::{NodeMetrics, Services};
use tokio::net::TcpListener;
use tokio::time::Instant;
use tower::ServiceExt;
use web::{api, console};

#[derive(Clone)]
struct Site {
    routes: Router,
    context: Arc<ContextPath>,
}

pub async fn serve(
    listener: TcpListener,
    gateway: Arc<Gateway>,
    services: Arc<Services>,
    context: ContextPath,
) {
    let site = Site::new(services, gateway.timeout(), context.into());
    gateway.accept(listener, "http/1.1", move |socket, accepted| site.clone().serve(socket, accepted)).await;
}

impl Site {
    /// Our own routes are served below the context path too, for a proxy that forwards only that path.
    fn new(services: Arc<Services>, body_timeout: Duration, context: Arc<ContextPath>) -> Self {
        let own = api::routes(body_timeout).merge(console::routes(services.clone()));
        let mut routes = own.clone().merge(console::root_redirects(""));
        for base in context.served() {
            routes = match base {
                "" => routes.merge(nacos::http::routes(services.env.clone())),
                _ => routes
                    .nest(base, nacos::http::routes(services.env.clone()).merge(own.clone()))
                    .merge(console::root_redirects(base)),
            };
        }
        let served = context.clone();
        let routes = routes
            .route_layer(from_fn_with_state((context.clone(), services.metrics.clone()), count))
            .fallback(async move |uri: Uri| not_served(uri.path(), &served));
        // The gateway has already limited the body's size.
        Self { routes: routes.layer(DefaultBodyLimit::disable()).with_state(services.clone()), context }
    }

    async fn serve(self, socket: Socket, accepted: Accepted) {
        let connection = HttpConnection::new(accepted, Protocol::Http);
        serve_http1(&connection.accepted.gateway, socket, |request| self.answer(&connection, request)).await;
    }

    async fn answer(&self, connection: &HttpConnection, mut request: Request<Incoming>) -> Response {
        let route = self.context.route_of(request.uri().path());
        let answer = |request: Request| self.routes.clone().oneshot(request).map(IntoResponse::into_response);
        if api::streams_body(route) {
            return connection.stream(request, answer).await;
        }
        let bytes_max =
            api::body_bytes_max(route).unwrap_or_else(|| nacos::http::body_bytes_max(request.headers()));
        if console::serves(route) {
            request.extensions_mut().insert(ChecksCsrfToken);
        }
        connection.call(request, bytes_max, |buffered| answer(buffered.into())).await
    }
}

/// A config route gets 400, as on a 404 an SDK would treat the config as removed and erase its own copy.
fn not_served(path: &str, context: &ContextPath) -> (StatusCode, String) {
    if !nacos::http::is_config_path(path) {
        return (StatusCode::NOT_FOUND, "this route is not served here\n".into());
    }
    let served = context.served().into_iter().map(|base| format!("{base}/")).join(" and ");
    let cause = format!(
        "this route is not served here; those of Nacos are below {served}, so correct the client's context path or the node's --context-path\n"
    );
    (StatusCode::BAD_REQUEST, cause)
}

async fn count(
    State((context, metrics)): State<(Arc<ContextPath>, Arc<NodeMetrics>)>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let (since, method) = (Instant::now(), request.method().clone());
    let response = next.run(request).await;
    // A caller can invent any number of methods, and each label value would be a new series.
    let method = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
        .into_iter()
        .find(|known| *known == method)
        .unwrap_or("OTHER");
    metrics.nacos.count_http(
        method,
        context.route_of(route.as_str()),
        response.status().as_u16(),
        since.elapsed(),
    );
    response
}
