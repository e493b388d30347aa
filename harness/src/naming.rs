//! Instances and their lists, as both protocols have them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

/// This address is reserved for documentation, and nothing ever connects to it.
pub const PROVIDER_IP: &str = "192.0.2.1";

/// Returns an ephemeral instance as an SDK sends it.
pub fn host(port: u16) -> Value {
    json!({
        "ip": PROVIDER_IP,
        "port": port,
        "weight": 1.0,
        "healthy": true,
        "enabled": true,
        "ephemeral": true,
        "clusterName": "DEFAULT",
        "metadata": {},
    })
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceList {
    pub name: String,
    pub last_ref_time: u64,
    pub hosts: Vec<Host>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Host {
    pub ip: String,
    pub port: u16,
    pub weight: f64,
    pub healthy: bool,
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
}

impl InstanceList {
    /// The ports are sorted.
    pub fn healthy_ports(&self) -> Vec<u16> {
        let mut ports: Vec<_> = self.hosts.iter().filter(|host| host.healthy).map(|host| host.port).collect();
        ports.sort();
        ports
    }
}
