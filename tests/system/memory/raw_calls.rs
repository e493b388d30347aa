//! Raw HTTP and gRPC calls. Concurrent calls share one request body, and can leave the response unread.

use std::any::Any;
use std::convert::Infallible;
use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::encoding::{bytes as field, string};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

/// Keeps the connection open until it is dropped.
pub struct OpenResponse {
    /// `None` if the node closed the connection without a response.
    pub status: Option<u16>,
    _connection: Box<dyn Any + Send>,
}

#[derive(Clone)]
pub struct HttpCall {
    head: String,
    body: Bytes,
}

#[derive(Clone)]
pub struct GrpcCall(Bytes);

impl HttpCall {
    /// Sends the token both as a header and as a session cookie, with the CSRF cookie `c`.
    pub fn new(method: &str, target: &str, token: &str, (media_type, body): (&str, Bytes)) -> Self {
        let head = format!(
            "{method} {target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer {token}\r\n\
             Cookie: raftconf_csrf=c; raftconf_session={token}\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        Self { head, body }
    }

    pub async fn send(&self, node: SocketAddr, reads_reply: bool) -> Result<OpenResponse> {
        let (mut reader, mut writer) = TcpStream::connect(node).await?.into_split();
        let (mut start, Self { head, body }) = ([0; 12], self.clone());
        // The node may reject the call before it has read the whole body, so send in the background.
        let sending = AbortOnDropHandle::new(tokio::spawn(async move {
            writer.write_all(head.as_bytes()).await.and(writer.write_all(&body).await).ok();
            writer.forget();
        }));
        let status = reader
            .read_exact(&mut start)
            .await
            .ok()
            .and_then(|_| str::from_utf8(&start[9..]).ok()?.parse().ok());
        drop(sending);
        if reads_reply {
            tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.ok();
        }
        Ok(OpenResponse { status, _connection: Box::new(reader) })
    }

    /// Sends all but the last byte.
    pub async fn send_incomplete(&self, node: SocketAddr) -> Result<TcpStream> {
        let mut socket = TcpStream::connect(node).await?;
        socket.write_all(self.head.as_bytes()).await?;
        socket.write_all(&self.body[..self.body.len().saturating_sub(1)]).await.ok();
        Ok(socket)
    }
}

impl GrpcCall {
    pub fn new(kind: &str, token: &str, json: String) -> Self {
        let [mut header, mut metadata, mut body, mut payload] = [const { Vec::new() }; 4];
        string::encode(1, &"accessToken".to_owned(), &mut header);
        string::encode(2, &token.to_owned(), &mut header);
        string::encode(3, &kind.to_owned(), &mut metadata);
        field::encode(7, &header, &mut metadata);
        string::encode(2, &json, &mut body);
        field::encode(2, &metadata, &mut payload);
        field::encode(3, &body, &mut payload);
        Self([&[0][..], &(payload.len() as u32).to_be_bytes(), &payload].concat().into())
    }

    /// The status of the result is 200 if a message arrives, and 503 if only a gRPC status does.
    pub async fn send(&self, node: SocketAddr, reads_reply: bool) -> Result<OpenResponse> {
        let socket = TokioIo::new(TcpStream::connect((node.ip(), node.port() + 1000)).await?);
        let mut http2 = hyper::client::conn::http2::Builder::new(TokioExecutor::new());
        let (mut sender, connection) = http2.initial_stream_window_size(64 << 10).handshake(socket).await?;
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let request = |path: &str, message: Bytes, ends: bool| {
            let frames = stream::iter([Ok::<_, Infallible>(Frame::data(message))]).chain(stream::pending());
            let request = hyper::Request::post(format!("http://localhost{path}"))
                .header("content-type", "application/grpc");
            request.body(StreamBody::new(frames.take(if ends { 1 } else { 2 })))
        };
        let Self(setup) =
            Self::new("ConnectionSetupRequest", "", r#"{"labels": {"module": "naming"}}"#.into());
        let pushes = sender.send_request(request("/BiRequestStream/requestBiStream", setup, false)?).await?;
        let mut reply = sender.send_request(request("/Request/request", self.0.clone(), true)?).await.ok();
        let status =
            reply.as_ref().map(|reply| if reply.headers().contains_key("grpc-status") { 503 } else { 200 });
        while let Some(reply) = reply.as_mut().filter(|_| reads_reply)
            && let Some(Ok(_)) = reply.body_mut().frame().await
        {}
        Ok(OpenResponse { status, _connection: Box::new((connection, sender, pushes, reply)) })
    }
}
