//! Ties each call to the connection that it came on.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use futures::StreamExt;
use futures::stream::BoxStream;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::connection::Connection;
use super::pb::Payload;
use super::pb::bi_request_stream_server::{BiRequestStream, BiRequestStreamServer};
use super::pb::request_server::{self, RequestServer};
use super::{calls, stream};
use crate::domain::Content;
use crate::doors::{Charge, ClientAddress, Doors, Protocol, ReplyBytes, Socket, Visit};
use crate::service::Service;

/// JSON may write a byte as six: `\u0000`.
const CALL_BYTES_MAX: usize = 6 * Content::BYTES_MAX + (1 << 20);
/// Only a setup and acks come up a stream.
const STREAM_MESSAGE_BYTES_MAX: usize = 64 << 10;
const CALLS_PER_CONNECTION_MAX: u32 = 1024;
const STREAM_PATH: &str = "/BiRequestStream/requestBiStream";

/// Serves until the doors close, and then until the calls under way have finished.
pub async fn serve(listener: TcpListener, doors: Arc<Doors>) {
    let door = Door(doors.service.clone());
    let routes = Routes::new(RequestServer::new(door.clone()).max_decoding_message_size(CALL_BYTES_MAX))
        .add_service(BiRequestStreamServer::new(door).max_decoding_message_size(STREAM_MESSAGE_BYTES_MAX))
        .prepare()
        .into_axum_router();
    doors
        .accept(listener, Protocol::Grpc, move |socket, visit| {
            serve_connection(socket, visit, routes.clone())
        })
        .await;
}

async fn serve_connection(socket: Socket, visit: Arc<Visit>, routes: Router) {
    let connection = Arc::new(Connection::new(visit.peer));
    let handle = hyper::service::service_fn(|mut request: hyper::Request<Incoming>| {
        connection.heard();
        request.extensions_mut().insert(connection.clone());
        let bytes_max = (request.uri().path() != STREAM_PATH).then_some(CALL_BYTES_MAX);
        let (visit, routes) = (visit.clone(), routes.clone());
        async move { Ok::<_, Infallible>(visit.call(request, bytes_max, routes).await) }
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
        () = visit.doors.closing.cancelled() => {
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
        let (connection, ClientAddress(address), _charge): (Arc<Connection>, _, Arc<Charge>) =
            (given(&request)?, given(&request)?, given(&request)?);
        let reply = calls::answer(&self.0, &connection, address, request.into_inner().try_into()?).await?;
        let bytes = ReplyBytes(reply.encoded_len());
        let mut response = Response::new(reply);
        response.extensions_mut().insert(bytes);
        Ok(response)
    }
}

#[tonic::async_trait]
impl BiRequestStream for Door {
    type requestBiStreamStream = BoxStream<'static, Result<Payload, Status>>;

    async fn request_bi_stream(
        &self,
        request: Request<Streaming<Payload>>,
    ) -> Result<Response<Self::requestBiStreamStream>, Status> {
        Ok(Response::new(stream::open(self.0.clone(), given(&request)?, request.into_inner())?.boxed()))
    }
}

fn given<T: Clone + Send + Sync + 'static>(request: &Request<impl Sized>) -> Result<T, Status> {
    request
        .extensions()
        .get()
        .cloned()
        .ok_or_else(|| Status::internal("the call has not come through the door"))
}
