use std::net::SocketAddr;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::message::{CLIENT_IP, metadata, payload};
use super::{Connection, Message, Stream};
use crate::{GROUP, in_time};

/// A connection that is set up, for the configs of the default namespace.
pub struct Client {
    pub connection: Connection,
    pub stream: Stream,
}

impl Client {
    pub async fn connect(http: SocketAddr) -> Result<Self> {
        Self::connect_as(http, CLIENT_IP, json!({})).await
    }

    /// With the address that it claims to have, and its labels.
    pub async fn connect_as(http: SocketAddr, client_ip: &str, labels: Value) -> Result<Self> {
        let connection = Connection::dial(http).await?;
        connection.call("ServerCheckRequest", json!({})).await?.ok()?;

        let setup = json!({"clientVersion": "harness", "abilityTable": {}, "labels": labels});
        let setup = payload(metadata(client_ip, "ConnectionSetupRequest"), serde_json::to_vec(&setup)?);
        let mut stream = connection.open_stream_with(Some(setup)).await?;
        stream.expect("SetupAckRequest").await?;
        Ok(Self { connection, stream })
    }

    /// The data id of the next change notice. It acks that, and the probes that come before it.
    pub async fn notice(&mut self) -> Result<String> {
        let next = async {
            loop {
                let push = self.stream.receive().await?;
                self.ack(&push)?;
                match push.kind.as_str() {
                    "ConfigChangeNotifyRequest" => return Ok(push.text("dataId").into()),
                    "ClientDetectionRequest" => {}
                    _ => bail!("expected a change notice, and got {push:?}"),
                }
            }
        };
        in_time("a change notice", next).await?
    }

    pub fn ack(&self, push: &Message) -> Result<()> {
        let ack =
            json!({"resultCode": 200, "errorCode": 0, "success": true, "requestId": push.text("requestId")});
        self.stream.send(&push.kind.replace("Request", "Response"), ack)
    }
}

impl std::ops::Deref for Client {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Connection {
    pub async fn health(&self) -> Result<Message> {
        self.call("HealthCheckRequest", json!({})).await
    }

    pub async fn query(&self, data_id: &str) -> Result<Message> {
        self.call("ConfigQueryRequest", about(data_id, [])).await
    }

    pub async fn publish(&self, data_id: &str, content: &str) -> Result<Message> {
        self.call("ConfigPublishRequest", about(data_id, [("content", content)])).await
    }

    pub async fn compare_and_set(&self, data_id: &str, md5: &str, content: &str) -> Result<Message> {
        self.call("ConfigPublishRequest", about(data_id, [("content", content), ("casMd5", md5)])).await
    }

    pub async fn remove(&self, data_id: &str) -> Result<Message> {
        self.call("ConfigRemoveRequest", about(data_id, [])).await
    }

    /// Takes data ids, each with the md5 that the client holds.
    pub async fn listen(&self, held: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Message> {
        let entries = held.iter().map(|(data_id, md5)| about(data_id.as_ref(), [("md5", md5.as_ref())]));
        let body = json!({"listen": true, "configListenContexts": entries.collect::<Vec<_>>()});
        self.call("ConfigBatchListenRequest", body).await
    }
}

fn about<const N: usize>(data_id: &str, fields: [(&str, &str); N]) -> Value {
    [("dataId", data_id), ("group", GROUP), ("tenant", "")].into_iter().chain(fields).collect()
}
