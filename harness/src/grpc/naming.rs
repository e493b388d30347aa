//! A client of service discovery.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use super::connection::Connection;
use super::message::{CLIENT_IP, Message};
use crate::config::GROUP;
use crate::naming::{InstanceList, host};
use crate::wait::with_timeout;

/// A client that has this many unread pushes stops reading its stream.
const PUSHES_QUEUED_MAX: usize = 1024;

/// It acks pushes and answers probes by itself, as an SDK does. Its calls use the default namespace.
pub struct NamingClient {
    pub connection: Connection,
    pushes: mpsc::Receiver<Message>,
    _stream: AbortOnDropHandle<Result<()>>,
}

impl NamingClient {
    pub async fn connect(http: SocketAddr) -> Result<Self> {
        let mut client = Self::connect_without_acks(http).await?;
        let (connection, (received, pushes)) = (client.connection.clone(), mpsc::channel(PUSHES_QUEUED_MAX));
        let stream = tokio::spawn(async move {
            loop {
                let push = client.stream.receive().await?;
                client.ack(&push)?;
                if push.kind != "ClientDetectionRequest" {
                    received.send(push).await?;
                }
            }
        });
        Ok(Self { connection, pushes, _stream: AbortOnDropHandle::new(stream) })
    }

    pub async fn connect_without_acks(http: SocketAddr) -> Result<Client> {
        Client::connect_as(http, CLIENT_IP, json!({"module": "naming", "AppName": "harness"})).await
    }

    /// Returns `None` once the stream has ended. It has no timeout, and is safe to cancel.
    pub async fn receive(&mut self) -> Option<Message> {
        self.pushes.recv().await
    }

    pub async fn next_list(&mut self) -> Result<InstanceList> {
        with_timeout("a pushed list", self.receive()).await?.context("the stream has ended")?.instance_list()
    }

    /// Skips pushes until one has exactly the healthy instances with these ports.
    pub async fn await_ports(&mut self, ports: &[u16]) -> Result<InstanceList> {
        loop {
            let list = self.next_list().await.with_context(|| format!("waiting for the ports {ports:?}"))?;
            if list.healthy_ports() == ports {
                return Ok(list);
            }
        }
    }

    pub fn calls(&self) -> NamingCalls<'_> {
        NamingCalls(&self.connection)
    }
}

/// The unary calls of service discovery on a connection.
#[derive(Clone, Copy)]
pub struct NamingCalls<'a>(pub &'a Connection);

impl NamingCalls<'_> {
    pub async fn register(self, service: &str, port: u16) -> Result<Message> {
        self.call("InstanceRequest", service, json!({"type": "registerInstance", "instance": host(port)}))
            .await
    }

    pub async fn register_batch(self, service: &str, hosts: Vec<Value>) -> Result<Message> {
        self.call(
            "BatchInstanceRequest",
            service,
            json!({"type": "batchRegisterInstance", "instances": hosts}),
        )
        .await
    }

    pub async fn deregister(self, service: &str, port: u16) -> Result<Message> {
        self.call("InstanceRequest", service, json!({"type": "deregisterInstance", "instance": host(port)}))
            .await
    }

    pub async fn subscribe(self, service: &str) -> Result<Message> {
        self.call("SubscribeServiceRequest", service, json!({"subscribe": true, "clusters": ""})).await
    }

    pub async fn query(self, service: &str) -> Result<Message> {
        self.call("ServiceQueryRequest", service, json!({"cluster": "", "healthyOnly": false})).await
    }

    /// Adds the service's key to `fields`, unless they have their own.
    pub async fn call(self, kind: &str, service: &str, mut fields: Value) -> Result<Message> {
        for (name, value) in [("namespace", "public"), ("groupName", GROUP), ("serviceName", service)] {
            if fields[name].is_null() {
                fields[name] = value.into();
            }
        }
        self.0.call(kind, fields).await
    }
}
