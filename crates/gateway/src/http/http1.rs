//! Serves one connection of HTTP/1.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::Request;
use axum::http::Uri;
use axum::response::Response;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use itertools::Itertools;

use crate::gateway::{Gateway, Socket};
use crate::http::unreadable;
use crate::http::unreadable::Muted;

/// The 1.x Python SDK puts content in the URL, which may have 64 KiB.
const HEAD_BYTES_MAX: usize = 128 << 10;

/// Gives each request to `answer`, until the client or the gateway closes.
pub async fn serve_http1<F: Future<Output = Response>>(
    gateway: &Gateway,
    mut socket: Socket,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let has_had_request = AtomicBool::new(false);
    let handle = service_fn(|mut request: Request<Incoming>| {
        has_had_request.store(true, Ordering::Relaxed);
        if let Some(uri) = with_single_slashes(request.uri()) {
            *request.uri_mut() = uri;
        }
        answer(request).map(Ok::<_, Infallible>)
    });
    let mut http1 = http1::Builder::new();
    http1.timer(TokioTimer::new()).header_read_timeout(gateway.timeout()).max_buf_size(HEAD_BYTES_MAX);
    let ended = {
        let muted = Muted { socket: &mut socket, has_had_request: &has_had_request };
        let mut served = std::pin::pin!(http1.serve_connection(TokioIo::new(muted), handle));
        match gateway.closing.run_until_cancelled(served.as_mut()).await {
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

/// Some SDKs join a context path of `/` to a route with two slashes, which Nacos takes for one.
fn with_single_slashes(uri: &Uri) -> Option<Uri> {
    let path = Some(uri.path()).filter(|path| path.contains("//"))?;
    let path: String = path.chars().dedup_by(|one, next| [*one, *next] == ['/'; 2]).collect();
    [Some(path.as_str()), uri.query()].into_iter().flatten().join("?").parse().ok()
}
