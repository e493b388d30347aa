//! Serves one HTTP/1 connection.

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
use crate::http::parse_error;
use crate::http::parse_error::MutedSocket;

/// The 1.x Python SDK puts content in the URL, which may be up to 64 KiB long.
const HEAD_BYTES_MAX: usize = 128 << 10;

/// Passes each request to `handler`, until the client or the gateway closes the connection.
pub async fn serve_http1<F: Future<Output = Response>>(
    gateway: &Gateway,
    mut socket: Socket,
    handler: impl Fn(Request<Incoming>) -> F,
) {
    let has_seen_request = AtomicBool::new(false);
    let handle = service_fn(|mut request: Request<Incoming>| {
        has_seen_request.store(true, Ordering::Relaxed);
        if let Some(uri) = collapse_slashes(request.uri()) {
            *request.uri_mut() = uri;
        }
        handler(request).map(Ok::<_, Infallible>)
    });
    let mut http1 = http1::Builder::new();
    http1.timer(TokioTimer::new()).header_read_timeout(gateway.timeout()).max_buf_size(HEAD_BYTES_MAX);
    let result = {
        let muted_socket = MutedSocket { socket: &mut socket, has_seen_request: &has_seen_request };
        let mut served = std::pin::pin!(http1.serve_connection(TokioIo::new(muted_socket), handle));
        match gateway.closing.run_until_cancelled(served.as_mut()).await {
            Some(result) => result,
            None => {
                served.as_mut().graceful_shutdown();
                served.await
            }
        }
    };
    if let Some(error) = result.err().filter(|error| error.is_parse() && !has_seen_request.into_inner()) {
        parse_error::explain(socket, &error).await;
    }
}

/// Collapses repeated slashes, as Nacos does. Some SDKs send two if the context path is `/`.
fn collapse_slashes(uri: &Uri) -> Option<Uri> {
    let path = Some(uri.path()).filter(|path| path.contains("//"))?;
    let path: String = path.chars().dedup_by(|one, next| [*one, *next] == ['/'; 2]).collect();
    [Some(path.as_str()), uri.query()].into_iter().flatten().join("?").parse().ok()
}
