use anyhow::{Context, Result, ensure};
use prost::Message as _;
use serde::Deserialize;
use serde_json::Value;

use super::pb::{Body, Metadata, Payload};
use crate::naming::InstanceList;

/// A reply or a push.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub kind: String,
    pub body: Value,
}

impl Message {
    /// 0 for a success.
    pub fn error_code(&self) -> u64 {
        self.body["errorCode"].as_u64().unwrap_or(u64::MAX)
    }

    pub fn is_stale(&self) -> bool {
        self.body["stale"] == true
    }

    /// A string field, empty if there is none.
    pub fn text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }

    pub fn ok(self) -> Result<Self> {
        ensure!(self.body["resultCode"] == 200, "{} {}", self.kind, self.body);
        Ok(self)
    }

    pub fn instance_list(&self) -> Result<InstanceList> {
        InstanceList::deserialize(&self.body["serviceInfo"])
            .with_context(|| format!("{} {}", self.kind, self.body))
    }

    /// The data ids that the reply to a listen reports as changed.
    pub fn changed(&self) -> Vec<&str> {
        let entries = self.body["changedConfigs"].as_array().into_iter().flatten();
        entries.filter_map(|entry| entry["dataId"].as_str()).collect()
    }
}

impl TryFrom<Payload> for Message {
    type Error = anyhow::Error;

    fn try_from(payload: Payload) -> Result<Self> {
        let kind = Metadata::decode(&*payload.metadata)?.r#type;
        Ok(Self { kind, body: serde_json::from_slice(&payload.body.context("a frame has no body")?.value)? })
    }
}

pub const CLIENT_IP: &str = "127.0.0.1";

pub fn metadata(client_ip: &str, kind: &str) -> Metadata {
    Metadata { r#type: kind.into(), client_ip: client_ip.into(), ..Metadata::default() }
}

pub fn payload(metadata: Metadata, body: Vec<u8>) -> Payload {
    Payload { metadata: metadata.encode_to_vec(), body: Some(Body { value: body }) }
}
