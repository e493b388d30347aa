use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

use super::Message;
use super::message::{CLIENT_IP, metadata, payload};
use super::pb::Payload;
use super::pb::bi_request_stream_client::BiRequestStreamClient;
use super::pb::request_client::RequestClient;
use crate::in_time;

/// One TCP connection. A failed call has its gRPC `Status` as the error.
#[derive(Clone)]
pub struct Connection {
    channel: Channel,
    /// Sent with each call.
    pub token: Option<String>,
    /// Likewise, as the time at which an SDK began the call.
    pub stamp: Option<u64>,
}

impl Connection {
    /// Takes the HTTP address, as SDKs do.
    pub async fn dial(http: SocketAddr) -> Result<Self> {
        Self::connect(endpoint(http)?).await
    }

    /// It gives the server no room to send a reply in.
    pub async fn dial_deaf(http: SocketAddr) -> Result<Self> {
        Self::connect(endpoint(http)?.initial_stream_window_size(0)).await
    }

    async fn connect(endpoint: Endpoint) -> Result<Self> {
        Ok(Self { channel: in_time("a connection", endpoint.connect()).await??, token: None, stamp: None })
    }

    pub async fn call(&self, kind: &str, body: Value) -> Result<Message> {
        self.call_with_bytes(kind, serde_json::to_vec(&body)?).await
    }

    pub async fn call_with_bytes(&self, kind: &str, body: Vec<u8>) -> Result<Message> {
        let mut client = RequestClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let mut metadata = metadata(CLIENT_IP, kind);
        metadata.headers.extend(self.token.clone().map(|token| ("accessToken".into(), token)));
        metadata.headers.extend(self.stamp.map(|stamp| ("Client-RequestTS".into(), stamp.to_string())));
        in_time(kind, client.request(payload(metadata, body))).await??.into_inner().try_into()
    }

    pub async fn open_stream(&self) -> Result<Stream> {
        self.open_stream_with(None).await
    }

    /// Nacos begins its side of a stream only once it has something to send.
    pub(super) async fn open_stream_with(&self, first: Option<Payload>) -> Result<Stream> {
        let (up, queued) = mpsc::unbounded_channel();
        first.map(|payload| up.send(payload)).transpose()?;
        let mut client = BiRequestStreamClient::new(self.channel.clone());
        let down =
            in_time("a stream", client.request_bi_stream(UnboundedReceiverStream::new(queued))).await??;
        Ok(Stream { up, down: down.into_inner() })
    }
}

fn endpoint(http: SocketAddr) -> Result<Endpoint> {
    Ok(Endpoint::from_shared(format!("http://{}:{}", http.ip(), http.port() + 1000))?)
}

pub struct Stream {
    up: mpsc::UnboundedSender<Payload>,
    down: Streaming<Payload>,
}

impl Stream {
    pub fn send(&self, kind: &str, body: Value) -> Result<()> {
        self.up
            .send(payload(metadata(CLIENT_IP, kind), serde_json::to_vec(&body)?))
            .ok()
            .context("the stream is closed")
    }

    /// Waits without limit, and is safe to cancel.
    pub async fn receive(&mut self) -> Result<Message> {
        self.down.message().await?.context("the stream ended with status OK")?.try_into()
    }

    /// The next frame, which must be of this kind.
    pub async fn expect(&mut self, kind: &str) -> Result<Message> {
        match in_time(kind, self.receive()).await?? {
            message if message.kind == kind => Ok(message),
            other => bail!("expected a {kind}, and got {other:?}"),
        }
    }

    /// Skips all frames, and returns the error status that must follow them.
    pub async fn ending(&mut self) -> Result<Status> {
        loop {
            if let Err(error) = in_time("the stream to end", self.receive()).await? {
                return error.downcast();
            }
        }
    }
}
