//! The calls of service discovery, on a connection of the Nacos protocol.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use harness::{GROUP, host};
use serde_json::{Value, json};

use super::nacos::{Client, MessageBody, Push};

#[derive(Clone)]
pub struct NamingClient(Client);

impl NamingClient {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        Client::connect(address, None, "naming").await.map(Self)
    }

    /// Replaces the instance that this client has in the service.
    pub async fn register(&self, service: usize, port: u16) -> Result<()> {
        self.call("InstanceRequest", service, json!({"type": "registerInstance", "instance": instance(port)}))
            .await
            .map(drop)
    }

    pub async fn deregister(&self, service: usize, port: u16) -> Result<()> {
        self.call(
            "InstanceRequest",
            service,
            json!({"type": "deregisterInstance", "instance": instance(port)}),
        )
        .await
        .map(drop)
    }

    pub async fn subscribe(&self, service: usize) -> Result<Vec<u16>> {
        ports(
            self.call("SubscribeServiceRequest", service, json!({"subscribe": true, "clusters": ""})).await?,
        )
    }

    pub async fn query(&self, service: usize) -> Result<Vec<u16>> {
        ports(
            self.call(
                "ServiceQueryRequest",
                service,
                json!({"cluster": "", "healthyOnly": false, "udpPort": 0}),
            )
            .await?,
        )
    }

    /// Returns the ports in the next list that is pushed.
    pub async fn next_list(&self) -> Result<Vec<u16>> {
        match self.0.next_push().await? {
            Push::List(ports) => Ok(ports),
            Push::Config(data_id) => bail!("expected a list, and got a push for {data_id}"),
        }
    }

    async fn call(&self, kind: &str, service: usize, mut fields: Value) -> Result<MessageBody> {
        for (name, value) in
            [("namespace", "public"), ("groupName", GROUP), ("serviceName", &service_name(service))]
        {
            fields[name] = value.into();
        }
        self.0.call(kind, &fields).await
    }
}

pub fn service_name(number: usize) -> String {
    format!("service-{number:06}")
}

/// The metadata is that of a Spring Cloud Alibaba application with a version and a zone.
fn instance(port: u16) -> Value {
    let mut instance = host(port);
    instance["metadata"] =
        json!({"preserved.register.source": "SPRING_CLOUD", "version": "1.4.2", "zone": "east-1"});
    instance
}

fn ports(reply: MessageBody) -> Result<Vec<u16>> {
    Ok(reply.service_info.context("the reply has no list")?.ports())
}
