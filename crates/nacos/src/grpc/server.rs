//! The HTTP/2 server. It routes each call with the state of the connection on which it arrived.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use gateway::{Accepted, BufferedRequest, Gateway, HttpConnection, Protocol, Socket};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use model::config::Content;
use service::Services;
use tokio::net::TcpListener;
use tonic::codec::{BufferSettings, Codec};
use tonic::server::Grpc;
use tonic::{Status, Streaming};
use tonic_prost::{ProstDecoder, ProstEncoder};

use super::connection::Connection;
use super::pb::Payload;
use super::{calls, stream, unary};

/// JSON may escape one byte of content as six: `\u0000`.
const CALL_BYTES_MAX: usize = 6 * Content::BYTES_MAX + (1 << 20);
/// Clients send only a setup request and acks on a stream.
const STREAM_MESSAGE_BYTES_MAX: usize = 64 << 10;
/// Enough for a push or an ack. tonic's own buffers would be a fifth of an idle connection's memory.
const STREAM_BUFFER_BYTES: usize = 512;
const STREAM_WRITE_BYTES: usize = 32 << 10;
const CALLS_PER_CONNECTION_MAX: u32 = 1024;
const CALL_PATH: &str = "/Request/request";
const STREAM_PATH: &str = "/BiRequestStream/requestBiStream";

/// Serves until the gateway closes, and then until the calls in flight have finished.
pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>, services: Arc<Services>) {
    gateway
        .accept(listener, "h2", move |socket, accepted| serve_connection(services.clone(), socket, accepted))
        .await;
}

async fn serve_connection(services: Arc<Services>, socket: Socket, accepted: Accepted) {
    let connection = Arc::new(Connection::new(&services.env, accepted.peer));
    let closing = accepted.gateway.closing.clone();
    let handler = Arc::new(Handler {
        services,
        http: HttpConnection::new(accepted, Protocol::Grpc),
        connection: connection.clone(),
    });
    let handle = hyper::service::service_fn(|request| {
        Box::pin(handler.clone().route(request).map(Ok::<_, Infallible>))
    });
    let mut http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    // A client that cancels all its calls at once must not lose the connection.
    http2
        .max_concurrent_streams(CALLS_PER_CONNECTION_MAX)
        .max_pending_accept_reset_streams(CALLS_PER_CONNECTION_MAX as usize);
    let mut served = std::pin::pin!(http2.serve_connection(TokioIo::new(socket), handle));

    tokio::select! {
        _ = served.as_mut() => {}
        () = connection.unresponsive() => {
            tracing::debug!(connection = connection.id, "closing an unresponsive connection");
        }
        () = closing.cancelled() => {
            served.as_mut().graceful_shutdown();
            served.await.ok();
        }
    }
}

struct Handler {
    services: Arc<Services>,
    http: HttpConnection,
    connection: Arc<Connection>,
}

impl Handler {
    async fn route(self: Arc<Self>, request: Request<Incoming>) -> Response {
        self.connection.mark_active();
        match request.uri().path() {
            CALL_PATH => {
                let handler =
                    async |request| self.handle_unary(request).await.unwrap_or_else(Status::into_http);
                self.http.call(request, CALL_BYTES_MAX, handler).await
            }
            STREAM_PATH => {
                let handler = async |request| self.open_stream(request).await;
                // Boxed, because this large future would otherwise enlarge the future of every unary call.
                Box::pin(self.http.stream(request, handler)).await
            }
            _ => Status::unimplemented("this method is not served here").into_http(),
        }
    }

    async fn handle_unary(
        &self,
        BufferedRequest { address, body, .. }: BufferedRequest,
    ) -> Result<Response, Status> {
        let request = unary::request(body)?.try_into()?;
        Ok(unary::response(&calls::handle_unary(&self.services, &self.connection, address, request).await?))
    }

    async fn open_stream(&self, request: Request) -> Response {
        let open = tower::service_fn(|inbound: tonic::Request<Streaming<Payload>>| {
            let outbound = stream::open(self.services.clone(), self.connection.clone(), inbound.into_inner());
            std::future::ready(outbound.map(tonic::Response::new))
        });
        let mut grpc = Grpc::new(StreamCodec).max_decoding_message_size(STREAM_MESSAGE_BYTES_MAX);
        grpc.streaming(open, request).await.into_response()
    }
}

struct StreamCodec;

impl Codec for StreamCodec {
    type Encode = Payload;
    type Decode = Payload;
    type Encoder = ProstEncoder<Payload>;
    type Decoder = ProstDecoder<Payload>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(STREAM_BUFFER_BYTES, STREAM_WRITE_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(STREAM_BUFFER_BYTES, STREAM_WRITE_BYTES))
    }
}
