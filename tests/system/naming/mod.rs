//! Service discovery.
//!
//! To show that an instance outlasts a timeout, a test also registers a control that must expire, and waits for that.

pub mod clients;
mod commands;
mod failures;
mod grpc;
mod http;
mod limits;
mod load;
mod no_quorum;
mod probes;

use anyhow::Result;
use harness::Cluster;

use crate::{started, wait_for_latest_version};

const SERVICE: &str = "orders";
const KEY: &str = "public/G/orders";
const SHORT_GRACE: &[&str] = &["--instance-grace", "10s"];
pub const PERSISTENT: &[(&str, &str)] = &[("ephemeral", "false")];

pub async fn started_for_naming(size: u8, flags: &[&str]) -> Result<Cluster> {
    let cluster = started(size, flags).await?;
    wait_for_latest_version(&cluster).await?;
    Ok(cluster)
}

/// Waits until exactly these ports are healthy on every running node.
async fn all_list(cluster: &Cluster, ports: &[u16]) -> Result<()> {
    for node in cluster.running() {
        node.http().await_ports(SERVICE, ports).await?;
    }
    Ok(())
}
