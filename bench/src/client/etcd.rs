//! etcd's v3 API. The messages have only the fields that are used here.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use prost::Message;

use super::grpc::{Connection, Stream};

#[derive(Clone)]
pub struct Client(Connection);

pub struct Watch(Stream);

/// A PutRequest, or with no value a RangeRequest or a WatchCreateRequest.
#[derive(Message)]
struct KeyRequest {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = 5)]
    value: String,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(message, optional, tag = 2)]
    found: Option<KeyValue>,
}

#[derive(Message)]
struct WatchRequest {
    #[prost(message, optional, tag = 1)]
    create: Option<KeyRequest>,
}

#[derive(Message)]
struct WatchResponse {
    #[prost(bool, tag = 3)]
    created: bool,
    #[prost(message, repeated, tag = 11)]
    events: Vec<Event>,
}

#[derive(Message)]
struct Event {
    #[prost(message, optional, tag = 2)]
    stored: Option<KeyValue>,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, required, tag = 1)]
    header: Header,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = 2)]
    member: u64,
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        Connection::dial(address, None).await.map(Self)
    }

    pub async fn put(&self, key: &str, value: String) -> Result<()> {
        self.0.call("/etcdserverpb.KV/Put", &KeyRequest { key: key.into(), value }).await
    }

    /// The read is linearizable, which is etcd's default.
    pub async fn get(&self, key: &str) -> Result<String> {
        let reply: RangeResponse = self.0.call("/etcdserverpb.KV/Range", &key_request(key)).await?;
        Ok(reply.found.with_context(|| format!("{key} is missing"))?.value)
    }

    pub async fn watch(&self, keys: impl Iterator<Item = &str>) -> Result<Watch> {
        let mut stream = self.0.open("/etcdserverpb.Watch/Watch").await?;
        for key in keys {
            stream.send(&WatchRequest { create: Some(key_request(key)) })?;
            ensure!(stream.receive::<WatchResponse>().await?.created, "no watch was created");
        }
        Ok(Watch(stream))
    }

    pub async fn is_leader(&self) -> Result<bool> {
        let reply: StatusResponse = self.0.call("/etcdserverpb.Maintenance/Status", &()).await?;
        Ok(reply.leader == reply.header.member)
    }
}

impl Watch {
    pub async fn next_value(&mut self) -> Result<String> {
        let event = self.0.receive::<WatchResponse>().await?.events.pop();
        Ok(event.and_then(|event| event.stored).context("a watch's message has no value")?.value)
    }
}

fn key_request(key: &str) -> KeyRequest {
    KeyRequest { key: key.into(), value: String::new() }
}
