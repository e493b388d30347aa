//! The arguments that `service` and `instance` share.

use anyhow::Result;
use clap::Args;
use client::Client;
use client::types::ServiceDetail;
use model::ValidationError;
use model::naming::ServiceKey;
use serde_json::json;

#[derive(Args)]
pub struct ServiceArg {
    /// namespace/group/name, or a name in public/DEFAULT_GROUP
    #[arg(value_name = "SERVICE", value_parser = key)]
    pub key: String,
}

impl ServiceArg {
    pub async fn read(&self, client: &Client) -> Result<ServiceDetail> {
        client.get("/service", json!({"key": self.key})).await
    }
}

/// A key with two parts is rejected, as its first part could be a namespace or a group.
fn key(text: &str) -> Result<String, ValidationError> {
    let key = if text.contains('/') {
        ServiceKey::parse(text)
    } else {
        ServiceKey::with_grouped_name("", "", text)
    };
    Ok(key?.to_string())
}

pub fn entry(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}
