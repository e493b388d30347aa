//! Accepts connections, and ties each call to the one that it came on.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

use super::connection::Connection;
use super::pb::Payload;
use super::pb::bi_request_stream_server::{BiRequestStream, BiRequestStreamServer};
use super::pb::request_server::{self, RequestServer};
use super::{calls, stream};
use crate::domain::Content;
use crate::service::Service;

/// JSON may write a byte as six: `\u0000`.
const CALL_BYTES_MAX: usize = 6 * Content::BYTES_MAX + (1 << 20);
/// Only a setup and acks come up a stream.
const STREAM_MESSAGE_BYTES_MAX: usize = 64 << 10;
const CALLS_PER_CONNECTION_MAX: u32 = 1024;

/// Serves until `stop`, and then until the calls under way have finished.
pub async fn serve(mut listener: TcpListener, service: Arc<Service>, stop: CancellationToken) {
    let door = Door(service);
    let routes = Routes::new(RequestServer::new(door.clone()).max_decoding_message_size(CALL_BYTES_MAX))
        .add_service(BiRequestStreamServer::new(door).max_decoding_message_size(STREAM_MESSAGE_BYTES_MAX))
        .prepare();

    let connections = TaskTracker::new();
    // axum's accept outlasts passing failures, such as running out of file descriptors.
    while let Some((socket, peer)) =
        stop.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
    {
        connections.spawn(serve_connection(
            socket,
            Arc::new(Connection::new(peer)),
            routes.clone(),
            stop.clone(),
        ));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn serve_connection(
    socket: TcpStream,
    connection: Arc<Connection>,
    routes: Routes,
    stop: CancellationToken,
) {
    socket.set_nodelay(true).ok();
    let handle = hyper::service::service_fn(|mut request: hyper::Request<Incoming>| {
        connection.heard();
        request.extensions_mut().insert(connection.clone());
        routes.clone().oneshot(request)
    });
    let mut http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    // A client that gives up on all its calls at once must not lose the connection.
    http2
        .max_concurrent_streams(CALLS_PER_CONNECTION_MAX)
        .max_pending_accept_reset_streams(CALLS_PER_CONNECTION_MAX as usize);
    let mut served = std::pin::pin!(http2.serve_connection(TokioIo::new(socket), handle));

    tokio::select! {
        _ = served.as_mut() => {}
        () = connection.gone_silent() => tracing::debug!(connection = connection.id, "closing a silent connection"),
        () = stop.cancelled() => {
            served.as_mut().graceful_shutdown();
            served.await.ok();
        }
    }
}

#[derive(Clone)]
struct Door(Arc<Service>);

#[tonic::async_trait]
impl request_server::Request for Door {
    async fn request(&self, request: Request<Payload>) -> Result<Response<Payload>, Status> {
        let (connection, payload) = open(request)?;
        calls::answer(&self.0, &connection, payload).await.map(Response::new)
    }
}

#[tonic::async_trait]
impl BiRequestStream for Door {
    type requestBiStreamStream = BoxStream<'static, Result<Payload, Status>>;

    async fn request_bi_stream(
        &self,
        request: Request<Streaming<Payload>>,
    ) -> Result<Response<Self::requestBiStreamStream>, Status> {
        let (connection, up) = open(request)?;
        Ok(Response::new(stream::open(self.0.clone(), connection, up).boxed()))
    }
}

fn open<T>(request: Request<T>) -> Result<(Arc<Connection>, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::internal("the call has no connection"))?, message))
}
