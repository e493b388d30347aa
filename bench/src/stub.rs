//! A server that only answers the gRPC calls of Nacos, to show what a delivery costs at the least.
//!
//! It has one config, in memory, and no cluster, accounts, limits or metrics. It uses the libraries that raftconf
//! uses.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::client::grpc::{PREFIX_BYTES, frame};
use crate::client::nacos::{GRPC_PORT_OFFSET, MessageBody, Payload, RESULT_OK, STREAM_PATH, payload};

type Body = UnsyncBoxBody<Bytes, Infallible>;

#[derive(Default)]
struct Stub {
    /// The encoded reply to a query.
    found: Mutex<Bytes>,
    streams: Mutex<Vec<mpsc::Sender<Bytes>>>,
}

/// Takes the HTTP address, as the other servers do.
pub async fn serve(address: SocketAddr) -> Result<Infallible> {
    let listener = TcpListener::bind((address.ip(), address.port() + GRPC_PORT_OFFSET)).await?;
    let stub = Arc::new(Stub::default());
    loop {
        let (socket, stub) = (listener.accept().await?.0, stub.clone());
        socket.set_nodelay(true)?;
        let service = service_fn(move |request| stub.clone().answer(request));
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service),
        );
    }
}

impl Stub {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let body = if request.uri().path() == STREAM_PATH {
            let (pushes, queued) = mpsc::channel(1);
            self.streams.lock().push(pushes);
            tokio::spawn(request.into_body().into_data_stream().try_for_each(async |_| Ok(())));
            StreamBody::new(ReceiverStream::new(queued).map(Frame::data).map(Ok)).boxed_unsync()
        } else {
            let call = request.into_body().collect().await?.to_bytes();
            let reply = self.reply(Payload::decode(call.slice(PREFIX_BYTES.min(call.len())..))?)?;
            let status = (HeaderName::from_static("grpc-status"), HeaderValue::from_static("0"));
            let frames = [Frame::data(reply), Frame::trailers(HeaderMap::from_iter([status]))];
            StreamBody::new(stream::iter(frames.map(Ok))).boxed_unsync()
        };
        Ok(Response::builder().header(header::CONTENT_TYPE, "application/grpc").body(body)?)
    }

    fn reply(&self, Payload { metadata, body }: Payload) -> Result<Bytes> {
        let MessageBody { data_id, content, .. } = serde_json::from_slice(&body.json)?;
        if metadata.kind == "ConfigQueryRequest" {
            return Ok(self.found.lock().clone());
        } else if let Some(content) = content {
            let found = json!({"resultCode": RESULT_OK, "content": content});
            *self.found.lock() = frame(&payload("ConfigQueryResponse", &found)?);
            let push =
                frame(&payload("ConfigChangeNotifyRequest", &json!({"requestId": "1", "dataId": data_id}))?);
            self.streams.lock().retain(|stream| stream.try_send(push.clone()).is_ok() || !stream.is_closed());
        }
        Ok(frame(&payload("Response", &json!({"resultCode": RESULT_OK}))?))
    }
}
