use std::net::SocketAddr;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::connection::{Connection, Stream};
use super::message::{CLIENT_IP, Message, metadata, payload};
use crate::wait::with_timeout;

/// A connection that has completed the setup handshake. Its calls use the default namespace.
pub struct Client {
    pub connection: Connection,
    pub stream: Stream,
}

impl Client {
    pub async fn connect(http: SocketAddr) -> Result<Self> {
        Self::connect_as(http, CLIENT_IP, json!({})).await
    }

    /// Connects as a client that reports this address and these labels.
    pub async fn connect_as(http: SocketAddr, client_ip: &str, labels: Value) -> Result<Self> {
        Self::connect_as_sdk(http, "harness", client_ip, labels).await
    }

    pub async fn connect_as_sdk(http: SocketAddr, sdk: &str, client_ip: &str, labels: Value) -> Result<Self> {
        let connection = Connection::dial(http).await?;
        connection.call("ServerCheckRequest", json!({})).await?.ok()?;

        let setup = json!({"clientVersion": sdk, "abilityTable": {}, "labels": labels});
        let setup = payload(metadata(client_ip, "ConnectionSetupRequest"), serde_json::to_vec(&setup)?);
        let mut stream = connection.open_stream_with(Some(setup)).await?;
        stream.expect("SetupAckRequest").await?;
        Ok(Self { connection, stream })
    }

    /// Waits for the next change notification, and returns its data id. It acks the notification, and any
    /// probes before it.
    pub async fn next_notification(&mut self) -> Result<String> {
        let next = async {
            loop {
                let push = self.stream.receive().await?;
                self.ack(&push)?;
                match push.kind.as_str() {
                    "ConfigChangeNotifyRequest" => return Ok(push.text("dataId").into()),
                    "ClientDetectionRequest" => {}
                    _ => bail!("expected a change notification, and got {push:?}"),
                }
            }
        };
        with_timeout("a change notification", next).await?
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
