//! Serves the HTTP port: the routes of Nacos, our own, and the console.

mod context_path;
mod unreadable;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use itertools::Itertools;
use tokio::net::TcpListener;
use tower::ServiceExt;

pub use self::context_path::ContextPath;
use self::unreadable::Muted;
use crate::doors::{ChecksForms, Doors, Protocol, Socket, Visit};
use crate::metrics::METRICS;
use crate::{api, console, nacos};

/// The 1.x Python SDK puts content in the URL, which may have 64 KiB.
const HEAD_BYTES_MAX: usize = 128 << 10;

#[derive(Clone)]
struct Site {
    routes: Router,
    context: Arc<ContextPath>,
}

pub async fn serve(listener: TcpListener, doors: Arc<Doors>, context: ContextPath) {
    let site = Site::new(&doors, context.into());
    doors.accept(listener, Protocol::Http, move |socket, visit| site.clone().serve(socket, visit)).await;
}

impl Site {
    /// Our own routes are below the context path too, for a proxy that forwards nothing else.
    fn new(doors: &Doors, context: Arc<ContextPath>) -> Self {
        let own = api::routes(doors.timeout()).merge(console::routes(doors.service.clone()));
        let mut routes = own.clone().merge(console::entrances(""));
        for base in context.served() {
            routes = match base {
                "" => routes.merge(nacos::http::routes()),
                _ => routes
                    .nest(base, nacos::http::routes().merge(own.clone()))
                    .merge(console::entrances(base)),
            };
        }
        let served = context.clone();
        let routes = routes
            .route_layer(from_fn_with_state(context.clone(), count))
            .fallback(async move |uri: Uri| not_served(uri.path(), &served));
        // The door has bounded the body.
        Self { routes: routes.layer(DefaultBodyLimit::disable()).with_state(doors.service.clone()), context }
    }

    async fn serve(self, mut socket: Socket, visit: Arc<Visit>) {
        let has_had_request = AtomicBool::new(false);
        let handle = service_fn(|request| {
            has_had_request.store(true, Ordering::Relaxed);
            self.answer(&visit, request).map(Ok::<_, Infallible>)
        });
        let mut http1 = http1::Builder::new();
        http1
            .timer(TokioTimer::new())
            .header_read_timeout(visit.doors.timeout())
            .max_buf_size(HEAD_BYTES_MAX);
        let ended = {
            let muted = Muted { socket: &mut socket, has_had_request: &has_had_request };
            let mut served = std::pin::pin!(http1.serve_connection(TokioIo::new(muted), handle));
            match visit.doors.closing.run_until_cancelled(served.as_mut()).await {
                Some(ended) => ended,
                None => {
                    served.as_mut().graceful_shutdown();
                    served.await
                }
            }
        };
        if let Some(error) = ended.err().filter(|error| error.is_parse() && !has_had_request.into_inner()) {
            unreadable::explain(socket, &error).await;
        }
    }

    async fn answer(&self, visit: &Visit, mut request: Request<Incoming>) -> Response {
        if let Some(uri) = with_single_slashes(request.uri()) {
            *request.uri_mut() = uri;
        }
        let route = self.context.route_of(request.uri().path());
        let answer = |request: Request| self.routes.clone().oneshot(request).map(IntoResponse::into_response);
        if api::streams_body(route) {
            return visit.stream(request, answer).await;
        }
        let bytes_max =
            api::body_bytes_max(route).unwrap_or_else(|| nacos::http::body_bytes_max(request.headers()));
        if console::serves(route) {
            request.extensions_mut().insert(ChecksForms);
        }
        visit.call(request, bytes_max, |whole| answer(whole.into())).await
    }
}

/// Some SDKs join a context path of `/` to a route with two slashes, which Nacos takes for one.
fn with_single_slashes(uri: &Uri) -> Option<Uri> {
    let path = Some(uri.path()).filter(|path| path.contains("//"))?;
    let path: String = path.chars().dedup_by(|one, next| [*one, *next] == ['/'; 2]).collect();
    [Some(path.as_str()), uri.query()].into_iter().flatten().join("?").parse().ok()
}

/// On a 404 an SDK would take its config for removed, and erase its own copy.
fn not_served(path: &str, context: &ContextPath) -> (StatusCode, String) {
    if !nacos::http::is_about_a_config(path) {
        return (StatusCode::NOT_FOUND, "this route is not served here\n".into());
    }
    let served = context.served().into_iter().map(|base| format!("{base}/")).join(" and ");
    let cause = format!(
        "this route is not served here; those of Nacos are below {served}, so correct the client's context path or the node's --context-path\n"
    );
    (StatusCode::BAD_REQUEST, cause)
}

async fn count(
    State(context): State<Arc<ContextPath>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let (since, method) = (Instant::now(), request.method().clone());
    let response = next.run(request).await;
    // A caller can make up any number of methods that no route takes.
    let method = ["GET", "HEAD", "POST", "PUT", "DELETE"]
        .into_iter()
        .find(|known| *known == method)
        .unwrap_or("OTHER");
    METRICS.nacos.count_http(
        method,
        context.route_of(route.as_str()),
        response.status().as_u16(),
        since.elapsed(),
    );
    response
}
