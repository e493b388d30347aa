use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

use super::message::{CLIENT_IP, Message, metadata, payload};
use super::pb::Payload;
use super::pb::bi_request_stream_client::BiRequestStreamClient;
use super::pb::request_client::RequestClient;
use crate::config::GROUP;
use crate::wait::with_timeout;

/// One TCP connection. A failed call has its gRPC `Status` as the error.
#[derive(Clone)]
pub struct Connection {
    channel: Channel,
    /// Sent with each call.
    pub token: Option<String>,
    /// Sent with each call as `Client-RequestTS`, the time at which an SDK began the call.
    pub stamp: Option<u64>,
}

impl Connection {
    /// Takes the HTTP address, as SDKs do.
    pub async fn dial(http: SocketAddr) -> Result<Self> {
        Self::connect(endpoint(http)?).await
    }

    /// Connects with an HTTP/2 stream window of zero, so that the server cannot send a reply's body.
    pub async fn dial_with_zero_window(http: SocketAddr) -> Result<Self> {
        Self::connect(endpoint(http)?.initial_stream_window_size(0)).await
    }

    async fn connect(endpoint: Endpoint) -> Result<Self> {
        Ok(Self {
            channel: with_timeout("a connection", endpoint.connect()).await??,
            token: None,
            stamp: None,
        })
    }

    pub async fn call(&self, kind: &str, body: Value) -> Result<Message> {
        self.call_with_bytes(kind, serde_json::to_vec(&body)?).await
    }

    pub async fn call_with_bytes(&self, kind: &str, body: Vec<u8>) -> Result<Message> {
        let mut client = RequestClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let mut metadata = metadata(CLIENT_IP, kind);
        metadata.headers.extend(self.token.clone().map(|token| ("accessToken".into(), token)));
        metadata.headers.extend(self.stamp.map(|stamp| ("Client-RequestTS".into(), stamp.to_string())));
        with_timeout(kind, client.request(payload(metadata, body))).await??.into_inner().try_into()
    }

    pub async fn open_stream(&self) -> Result<Stream> {
        self.open_stream_with(None).await
    }

    /// Queues `first` before opening the stream, because Nacos sends its response headers only once it has a
    /// frame to send.
    pub(super) async fn open_stream_with(&self, first: Option<Payload>) -> Result<Stream> {
        let (outbound, queued) = mpsc::unbounded_channel();
        first.map(|payload| outbound.send(payload)).transpose()?;
        let mut client = BiRequestStreamClient::new(self.channel.clone());
        let inbound =
            with_timeout("a stream", client.request_bi_stream(UnboundedReceiverStream::new(queued)))
                .await??;
        Ok(Stream { outbound, inbound: inbound.into_inner() })
    }

    pub async fn health(&self) -> Result<Message> {
        self.call("HealthCheckRequest", json!({})).await
    }

    pub async fn query(&self, data_id: &str) -> Result<Message> {
        self.call("ConfigQueryRequest", key_with(data_id, [])).await
    }

    pub async fn publish(&self, data_id: &str, content: &str) -> Result<Message> {
        self.call("ConfigPublishRequest", key_with(data_id, [("content", content)])).await
    }

    pub async fn compare_and_set(&self, data_id: &str, md5: &str, content: &str) -> Result<Message> {
        self.call("ConfigPublishRequest", key_with(data_id, [("content", content), ("casMd5", md5)])).await
    }

    pub async fn remove(&self, data_id: &str) -> Result<Message> {
        self.call("ConfigRemoveRequest", key_with(data_id, [])).await
    }

    /// Takes data ids, each with the md5 that the client holds.
    pub async fn listen(&self, held: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Message> {
        let entries = held.iter().map(|(data_id, md5)| key_with(data_id.as_ref(), [("md5", md5.as_ref())]));
        let body = json!({"listen": true, "configListenContexts": entries.collect::<Vec<_>>()});
        self.call("ConfigBatchListenRequest", body).await
    }
}

fn key_with<const N: usize>(data_id: &str, fields: [(&str, &str); N]) -> Value {
    [("dataId", data_id), ("group", GROUP), ("tenant", "")].into_iter().chain(fields).collect()
}

fn endpoint(http: SocketAddr) -> Result<Endpoint> {
    Ok(Endpoint::from_shared(format!("http://{}:{}", http.ip(), http.port() + 1000))?)
}

pub struct Stream {
    outbound: mpsc::UnboundedSender<Payload>,
    inbound: Streaming<Payload>,
}

impl Stream {
    pub fn send(&self, kind: &str, body: Value) -> Result<()> {
        self.outbound
            .send(payload(metadata(CLIENT_IP, kind), serde_json::to_vec(&body)?))
            .ok()
            .context("the stream is closed")
    }

    /// Has no timeout, and is safe to cancel.
    pub async fn receive(&mut self) -> Result<Message> {
        self.inbound.message().await?.context("the stream ended with status OK")?.try_into()
    }

    /// The next frame, which must be of this kind.
    pub async fn expect(&mut self, kind: &str) -> Result<Message> {
        match with_timeout(kind, self.receive()).await?? {
            message if message.kind == kind => Ok(message),
            other => bail!("expected a {kind}, and got {other:?}"),
        }
    }

    /// Skips all frames, and returns the error status that must follow them.
    pub async fn ending(&mut self) -> Result<Status> {
        loop {
            if let Err(error) = with_timeout("the stream to end", self.receive()).await? {
                return error.downcast();
            }
        }
    }
}
