//! The gRPC protocol of the Nacos SDKs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use harness::{GROUP, eventually};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::grpc::{Connection, Stream};

const GRPC_PORT_OFFSET: u16 = 1000;
const RESULT_OK: u16 = 200;

/// The SDKs check every 5 s, but thousands of clients doing so would load the servers' cores.
const HEALTH_CHECK_AFTER: Duration = Duration::from_secs(12);

#[derive(Clone)]
pub struct Client {
    connection: Connection,
    /// The data ids of the changes that were pushed.
    notifications: Arc<Mutex<mpsc::UnboundedReceiver<String>>>,
    _stream_handler: Arc<JoinSet<Result<()>>>,
}

#[derive(Message)]
struct Payload {
    #[prost(message, required, tag = 2)]
    metadata: Metadata,
    #[prost(message, required, tag = 3)]
    body: Body,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = 3)]
    kind: String,
    #[prost(string, tag = 8)]
    client_ip: String,
}

#[derive(Message)]
struct Body {
    #[prost(bytes = "bytes", tag = 2)]
    json: Bytes,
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

/// The fields that the benchmark needs from any response or push.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResponseBody {
    result_code: u16,
    message: Option<String>,
    content: Option<String>,
    stale: bool,
    changed_configs: Vec<serde::de::IgnoredAny>,
    request_id: Option<String>,
    data_id: Option<String>,
}

impl Client {
    /// Takes the HTTP address, as SDKs do.
    pub async fn connect(mut address: SocketAddr) -> Result<Self> {
        address.set_port(address.port() + GRPC_PORT_OFFSET);
        let connection = Connection::dial(address).await?;
        call(&connection, "ServerCheckRequest", &json!({})).await?;
        let mut stream = connection.open("/BiRequestStream/requestBiStream").await?;
        let setup = json!({"clientVersion": "bench", "tenant": "", "labels": {"module": "config"}});
        stream.send(&payload("ConnectionSetupRequest", &setup)?)?;
        // r-nacos does not acknowledge the setup, so poll until it accepts a request.
        eventually("a setup", async || check_health(&connection).await).await?;

        let ((notify, notifications), mut handler) = (mpsc::unbounded_channel(), JoinSet::new());
        handler.spawn(handle_stream(connection.clone(), stream, notify));
        Ok(Self {
            connection,
            notifications: Arc::new(notifications.into()),
            _stream_handler: handler.into(),
        })
    }

    pub async fn publish(&self, data_id: &str, content: &str) -> Result<()> {
        let request = ConfigRequest { content: Some(content), ..ConfigRequest::config(data_id) };
        call(&self.connection, "ConfigPublishRequest", &request).await.map(drop)
    }

    pub async fn query(&self, data_id: &str) -> Result<String> {
        let reply = call(&self.connection, "ConfigQueryRequest", &ConfigRequest::config(data_id)).await?;
        Ok(reply.content.unwrap_or_default())
    }

    /// Subscribes to data ids, each given with the MD5 of its current content.
    pub async fn listen(&self, held: &[(String, String)]) -> Result<()> {
        let contexts = held
            .iter()
            .map(|(data_id, md5)| ConfigRequest { md5: Some(md5), ..ConfigRequest::config(data_id) });
        let request = json!({"listen": true, "configListenContexts": contexts.collect::<Vec<_>>()});
        let changed = call(&self.connection, "ConfigBatchListenRequest", &request).await?.changed_configs;
        ensure!(changed.is_empty(), "{} configs have another md5", changed.len());
        Ok(())
    }

    /// Waits for a push, and fetches that config.
    pub async fn next_content(&self) -> Result<String> {
        let Some(data_id) = self.notifications.lock().await.recv().await else {
            bail!("the stream has ended");
        };
        self.query(&data_id).await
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
    notify: mpsc::UnboundedSender<String>,
) -> Result<()> {
    loop {
        let Ok(push) = timeout(HEALTH_CHECK_AFTER, stream.receive::<Payload>()).await else {
            check_health(&connection).await?;
            continue;
        };
        let Payload { metadata, body } = push?;
        let ResponseBody { request_id, data_id, .. } = serde_json::from_slice(&body.json)?;
        let ack = json!({"resultCode": RESULT_OK, "errorCode": 0, "success": true, "requestId": request_id});
        stream.send(&payload(&metadata.kind.replace("Request", "Response"), &ack)?)?;
        data_id.map(|data_id| notify.send(data_id)).transpose()?;
    }
}

async fn check_health(connection: &Connection) -> Result<()> {
    call(connection, "HealthCheckRequest", &json!({})).await.map(drop)
}

async fn call(connection: &Connection, kind: &str, request: &impl Serialize) -> Result<ResponseBody> {
    let reply: Payload = connection.call("/Request/request", &payload(kind, request)?).await?;
    let reply: ResponseBody = serde_json::from_slice(&reply.body.json)?;
    ensure!(reply.result_code == RESULT_OK, "a {kind} failed: {}", reply.message.unwrap_or_default());
    ensure!(!reply.stale, "the answer to a {kind} is marked stale");
    Ok(reply)
}

fn payload(kind: &str, body: &impl Serialize) -> Result<Payload> {
    Ok(Payload {
        metadata: Metadata { kind: kind.into(), client_ip: "127.0.0.1".into() },
        body: Body { json: serde_json::to_vec(body)?.into() },
    })
}
