//! The HTTP/2 server. It routes each call with the state of the connection on which it arrived.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use futures::FutureExt;
use gateway::{Accepted, BufferedRequest, ClientAddress, Gateway, HttpConnection, Protocol, Socket};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use model::config::Content;
use service::Services;
use tokio::net::TcpListener;
use tonic::{Code, Status};

use super::connection::Connection;
use super::{calls, framing, stream};

/// JSON may escape one byte of content as six: `\u0000`.
const CALL_BYTES_MAX: usize = 6 * Content::BYTES_MAX + (1 << 20);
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
    let connection = Arc::new(Connection::new(&services.env, &accepted));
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
                let response = self.http.call(request, CALL_BYTES_MAX, handler).await;
                if Status::from_header_map(response.headers())
                    .is_some_and(|status| status.code() == Code::ResourceExhausted)
                {
                    self.connection.call_failed();
                }
                response
            }
            STREAM_PATH => {
                let handler = async |request| self.open_stream(request).unwrap_or_else(Status::into_http);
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
        let request = framing::request(body)?.try_into()?;
        Ok(framing::response(&calls::handle_unary(&self.services, &self.connection, address, request).await?))
    }

    fn open_stream(&self, request: Request) -> Result<Response, Status> {
        let ClientAddress(address) = *request.extensions().get().expect("the gateway adds it");
        stream::open(
            self.services.clone(),
            self.connection.clone(),
            address,
            framing::inbound(request.into_body()),
        )
    }
}
