//! Services, their instances and their subscribers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServiceListing {
    /// The number of matching services on all pages.
    pub total: usize,
    pub services: Vec<ServiceSummary>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServiceSummary {
    /// `namespace/group/name`.
    pub key: String,
    /// False if the instances are persistent.
    pub ephemeral: bool,
    /// The counts include the instances that are disabled.
    pub instance_count: usize,
    pub healthy_count: usize,
    pub disabled_count: usize,
    /// Whether so few instances are healthy that consumers are told that all are.
    pub protected: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServiceDetail {
    #[serde(flatten)]
    pub summary: ServiceSummary,
    pub protect_threshold: f64,
    pub metadata: BTreeMap<String, String>,
    /// The clusters that have instances or settings, by name.
    pub clusters: BTreeMap<String, ServiceCluster>,
    pub instances: Vec<ServiceInstance>,
}

/// The settings of those instances of a service that have one cluster name.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceCluster {
    pub check: Check,
    /// The port to probe, if it is not the instance's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check_port: Option<u16>,
    pub metadata: BTreeMap<String, String>,
}

/// How persistent instances are probed. Only addresses in `--probe-networks` ever are.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    #[default]
    Tcp,
    Http {
        path: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
    None,
}

/// An instance as consumers see it, with an operator's override applied.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServiceInstance {
    /// `host:port`.
    pub address: String,
    pub cluster: String,
    pub weight: f64,
    pub healthy: bool,
    /// Consumers are not told of an instance that is disabled.
    pub enabled: bool,
    pub metadata: BTreeMap<String, String>,
    pub held_by: HeldBy,
    /// The client whose connection holds the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<NamingClient>,
    /// The node that this client is connected to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Whether an operator has overridden something that the provider registered.
    pub overridden: bool,
    /// When the provider last registered it, in RFC 3339.
    pub registered: String,
}

/// What keeps an instance in the list.
#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HeldBy {
    Connection,
    Beats,
    Persistence,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NamingClient {
    /// The id of its connection, or its address if it polls.
    pub id: String,
    /// The address that it reports, or else the one that it calls from.
    pub address: String,
    pub app: String,
    pub sdk: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Subscribers {
    pub subscribers: Vec<Subscriber>,
    /// The nodes that did not answer. Their subscribers are missing.
    pub silent_nodes: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Subscriber {
    #[serde(flatten)]
    pub client: NamingClient,
    /// The clusters that it has asked for, with commas between them. Empty means all.
    pub clusters: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct InstanceEvents {
    /// The newest is the first.
    pub events: Vec<InstanceEvent>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct InstanceEvent {
    /// In RFC 3339.
    pub time: String,
    pub address: String,
    pub cluster: String,
    /// `added`, `removed`, `disabled`, `enabled`, `unhealthy`, `healthy`, or `changed` for the weight or metadata.
    pub event: String,
    /// `registration`, `deregistration`, `connection_closed`, `connection_silent`, `no_reconnection`,
    /// `lease_expired`, `confirmation`, `beat`, `no_beats`, `probe` or `operator`.
    pub cause: String,
    /// The cause, in words.
    pub explanation: String,
}

/// What is omitted stays as it is.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceChange {
    #[schema(example = "public/DEFAULT_GROUP/orders")]
    pub key: String,
    /// If no more than this share of the instances is healthy, consumers are told that all are.
    #[schema(minimum = 0, maximum = 1)]
    pub protect_threshold: Option<f32>,
    /// Replaces all of the service's metadata.
    pub metadata: Option<BTreeMap<String, String>>,
    /// Replaces the settings of the clusters that it names.
    #[serde(default)]
    pub clusters: BTreeMap<String, ServiceCluster>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewInstance {
    #[schema(example = "public/DEFAULT_GROUP/database")]
    pub service: String,
    #[schema(example = "10.0.0.7:5432")]
    pub address: String,
    /// The default is `DEFAULT`.
    pub cluster: Option<String>,
    /// The default is 1.
    pub weight: Option<f64>,
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
}

/// What is omitted stays as it is.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InstanceOverride {
    #[schema(example = "public/DEFAULT_GROUP/database")]
    pub service: String,
    /// If several clusters have an instance at this address, all of them change.
    #[schema(example = "10.0.0.7:5432")]
    pub address: String,
    /// Whether to drop the earlier override first, so that what the provider has registered counts again.
    #[serde(default)]
    pub reset: bool,
    pub weight: Option<f64>,
    pub enabled: Option<bool>,
    /// These entries are added to the override's metadata.
    pub metadata: Option<BTreeMap<String, String>>,
}
