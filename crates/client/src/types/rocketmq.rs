//! RocketMQ's brokers, topics and KV settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BrokerListing {
    pub brokers: Vec<BrokerSummary>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BrokerSummary {
    pub cluster: String,
    /// RocketMQ's `brokerName`.
    pub group: String,
    /// The master has the id 0.
    pub id: i64,
    pub address: String,
    pub zone: Option<String>,
    /// The number of topics that its group has.
    pub topics: usize,
    /// When it joined, in RFC 3339.
    pub since: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TopicListing {
    /// The number of matching topics on all pages.
    pub total: usize,
    pub topics: Vec<TopicSummary>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TopicSummary {
    pub name: String,
    pub queues: Vec<TopicQueues>,
}

/// What one group of brokers has of a topic.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct TopicQueues {
    pub group: String,
    pub read: i32,
    pub write: i32,
    /// The bits are 4 for reading, 2 for writing and 1 for inheriting.
    pub perm: i32,
}

/// The values by namespace and key.
pub type KvNamespaces = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct KvSettings {
    #[schema(value_type = BTreeMap<String, BTreeMap<String, String>>)]
    pub namespaces: KvNamespaces,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KvImportRequest {
    #[schema(value_type = BTreeMap<String, BTreeMap<String, String>>)]
    pub namespaces: KvNamespaces,
    /// Whether to replace values that differ. Otherwise one that differs fails the import.
    #[serde(default)]
    pub overwrite: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct KvImported {
    /// The number of settings that were missing or had another value.
    pub changed: usize,
}
