//! The gRPC protocol of the Nacos SDKs.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use harness::{GROUP, eventually};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::grpc::{Connection, Stream};
use crate::security::Security;

pub const GRPC_PORT_OFFSET: u16 = 1000;
pub const RESULT_OK: u16 = 200;
pub const STREAM_PATH: &str = "/BiRequestStream/requestBiStream";

/// The SDKs check every 5 s, but thousands of clients doing so would load the servers' cores.
const HEALTH_CHECK_AFTER: Duration = Duration::from_secs(12);

#[derive(Clone)]
pub struct Client {
    connection: Connection,
    token: Option<Arc<str>>,
    pushes: Arc<Mutex<mpsc::UnboundedReceiver<Push>>>,
    _stream_handler: Arc<JoinSet<Result<()>>>,
}

pub enum Push {
    /// The data id of a config that has changed.
    Config(String),
    /// The ports of a service's instances.
    List(Vec<u16>),
}

#[derive(Message)]
pub struct Payload {
    #[prost(message, required, tag = 2)]
    pub metadata: Metadata,
    #[prost(message, required, tag = 3)]
    pub body: Body,
}

#[derive(Message)]
pub struct Metadata {
    #[prost(string, tag = 3)]
    pub kind: String,
    #[prost(btree_map = "string, string", tag = 7)]
    headers: BTreeMap<String, String>,
    #[prost(string, tag = 8)]
    client_ip: String,
}

#[derive(Message)]
pub struct Body {
    #[prost(bytes = "bytes", tag = 2)]
    pub json: Bytes,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ConfigRequest<'a> {
    data_id: &'a str,
    group: &'a str,
    tenant: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    md5: Option<&'a str>,
}

/// The fields that the benchmark needs from any message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MessageBody {
    result_code: u16,
    message: Option<String>,
    pub content: Option<String>,
    stale: bool,
    changed_configs: Vec<serde::de::IgnoredAny>,
    request_id: Option<String>,
    pub data_id: Option<String>,
    pub service_info: Option<ServiceInfo>,
}

#[derive(Deserialize)]
pub struct ServiceInfo {
    hosts: Option<Vec<Host>>,
}

#[derive(Deserialize)]
struct Host {
    port: u16,
}

impl ServiceInfo {
    pub fn ports(self) -> Vec<u16> {
        self.hosts.into_iter().flatten().map(|host| host.port).collect()
    }
}

impl Client {
    /// Takes the HTTP address, as SDKs do.
    pub async fn connect(mut address: SocketAddr, security: Option<&Security>, module: &str) -> Result<Self> {
        address.set_port(address.port() + GRPC_PORT_OFFSET);
        let connection = Connection::dial(address, security.map(|security| &security.tls)).await?;
        call(&connection, payload("ServerCheckRequest", &json!({}))?).await?;
        let mut stream = connection.open(STREAM_PATH).await?;
        let setup = json!({"clientVersion": "bench", "tenant": "", "labels": {"module": module}});
        stream.send(&payload("ConnectionSetupRequest", &setup)?)?;
        // r-nacos does not acknowledge the setup, so poll until it accepts a request.
        eventually("a setup", async || check_health(&connection).await).await?;

        let ((notify, pushes), mut handler) = (mpsc::unbounded_channel(), JoinSet::new());
        handler.spawn(handle_stream(connection.clone(), stream, notify));
        Ok(Self {
            connection,
            token: security.and_then(|security| Some(security.token.get()?.as_str().into())),
            pushes: Arc::new(pushes.into()),
            _stream_handler: handler.into(),
        })
    }

    pub async fn publish(&self, data_id: &str, content: &str) -> Result<()> {
        let request = ConfigRequest { content: Some(content), ..ConfigRequest::config(data_id) };
        self.call("ConfigPublishRequest", &request).await.map(drop)
    }

    pub async fn query(&self, data_id: &str) -> Result<String> {
        let reply = self.call("ConfigQueryRequest", &ConfigRequest::config(data_id)).await?;
        Ok(reply.content.unwrap_or_default())
    }

    /// Subscribes to data ids, each given with the MD5 of its current content.
    pub async fn listen(&self, held: &[(String, String)]) -> Result<()> {
        let contexts = held
            .iter()
            .map(|(data_id, md5)| ConfigRequest { md5: Some(md5), ..ConfigRequest::config(data_id) });
        let request = json!({"listen": true, "configListenContexts": contexts.collect::<Vec<_>>()});
        let changed = self.call("ConfigBatchListenRequest", &request).await?.changed_configs;
        ensure!(changed.is_empty(), "{} configs have another md5", changed.len());
        Ok(())
    }

    /// Waits for a push, and fetches that config.
    pub async fn next_content(&self) -> Result<String> {
        match self.next_push().await? {
            Push::Config(data_id) => self.query(&data_id).await,
            Push::List(_) => bail!("expected a change to a config, and got a list"),
        }
    }

    pub async fn next_push(&self) -> Result<Push> {
        self.pushes.lock().await.recv().await.context("the stream has ended")
    }

    pub async fn call(&self, kind: &str, request: &impl Serialize) -> Result<MessageBody> {
        let mut request = payload(kind, request)?;
        request
            .metadata
            .headers
            .extend(self.token.as_deref().map(|token| ("accessToken".into(), token.into())));
        call(&self.connection, request).await
    }
}

impl<'a> ConfigRequest<'a> {
    fn config(data_id: &'a str) -> Self {
        Self { data_id, group: GROUP, tenant: "", content: None, md5: None }
    }
}

/// Acks each push, and keeps the connection alive.
async fn handle_stream(
    connection: Connection,
    mut stream: Stream,
    notify: mpsc::UnboundedSender<Push>,
) -> Result<()> {
    loop {
        let Ok(push) = timeout(HEALTH_CHECK_AFTER, stream.receive::<Payload>()).await else {
            check_health(&connection).await?;
            continue;
        };
        let Payload { metadata, body } = push?;
        let MessageBody { request_id, data_id, service_info, .. } = serde_json::from_slice(&body.json)?;
        let ack = json!({"resultCode": RESULT_OK, "errorCode": 0, "success": true, "requestId": request_id});
        stream.send(&payload(&metadata.kind.replace("Request", "Response"), &ack)?)?;
        let push = data_id.map(Push::Config).or(service_info.map(|info| Push::List(info.ports())));
        push.map(|push| notify.send(push)).transpose()?;
    }
}

async fn check_health(connection: &Connection) -> Result<()> {
    call(connection, payload("HealthCheckRequest", &json!({}))?).await.map(drop)
}

async fn call(connection: &Connection, request: Payload) -> Result<MessageBody> {
    let (reply, kind): (Payload, _) =
        (connection.call("/Request/request", &request).await?, request.metadata.kind);
    let reply: MessageBody = serde_json::from_slice(&reply.body.json)?;
    ensure!(reply.result_code == RESULT_OK, "a {kind} failed: {}", reply.message.unwrap_or_default());
    ensure!(!reply.stale, "the answer to a {kind} is marked stale");
    Ok(reply)
}

pub fn payload(kind: &str, body: &impl Serialize) -> Result<Payload> {
    Ok(Payload {
        metadata: Metadata { kind: kind.into(), headers: BTreeMap::new(), client_ip: "127.0.0.1".into() },
        body: Body { json: serde_json::to_vec(body)?.into() },
    })
}
