//! A client with one connection to one node of any system. It never retries, so failures are visible.

pub mod etcd;
pub mod grpc;
pub mod nacos;
pub mod naming;

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::security::Security;
use crate::system::System;

#[derive(Clone)]
pub enum Client {
    Nacos(nacos::Client),
    Etcd(etcd::Client),
}

pub enum Listener {
    Nacos(nacos::Client),
    Etcd(Box<etcd::Watch>),
}

impl Client {
    pub async fn connect(system: System, address: SocketAddr, security: Option<&Security>) -> Result<Self> {
        match system.is_etcd() {
            true => etcd::Client::connect(address).await.map(Self::Etcd),
            false => nacos::Client::connect(address, security, "config").await.map(Self::Nacos),
        }
    }

    pub async fn publish(&self, key: &str, content: String) -> Result<()> {
        match self {
            Self::Nacos(client) => client.publish(key, &content).await,
            Self::Etcd(client) => client.put(key, content).await,
        }
    }

    /// Reads `key`, which must have this content.
    pub async fn expect(&self, key: &str, content: &str) -> Result<()> {
        let found = match self {
            Self::Nacos(client) => client.query(key).await?,
            Self::Etcd(client) => client.get(key).await?,
        };
        ensure!(found == content, "{key} holds {found:.40?}, and not {content:.40?}");
        Ok(())
    }

    /// Subscribes to keys, each given with the MD5 of its current content.
    pub async fn listen(self, held: &[(String, String)]) -> Result<Listener> {
        Ok(match self {
            Self::Nacos(client) => client.listen(held).await.map(|()| Listener::Nacos(client))?,
            Self::Etcd(client) => {
                Listener::Etcd(client.watch(held.iter().map(|(key, _)| &**key)).await?.into())
            }
        })
    }
}

impl Listener {
    /// Waits until a notification has delivered this content.
    pub async fn await_content(&mut self, content: &str) -> Result<()> {
        loop {
            let held = match self {
                Self::Nacos(client) => client.next_content().await?,
                Self::Etcd(watch) => watch.next_value().await?,
            };
            if held == content {
                return Ok(());
            }
        }
    }
}
