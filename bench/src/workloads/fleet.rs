//! Providers that are connected and registered. Each service has the same number of instances.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use harness::eventually;
use tokio::time::sleep;

use crate::client::naming::NamingClient;
use crate::cluster::Cluster;
use crate::system::NODES;
use crate::workloads::load::{self, CLIENTS, Load};

pub const INSTANCES_EACH: usize = 10;
/// At most this many services are read back, spread evenly over the fleet.
const CHECKED_MAX: usize = 1000;

pub struct Fleet {
    pub services: usize,
    _providers: Vec<NamingClient>,
}

impl Fleet {
    /// `connections` must be a multiple of [`INSTANCES_EACH`], and they share the services evenly.
    pub async fn register(
        nodes: [SocketAddr; NODES],
        services: usize,
        connections: usize,
        at_once: usize,
    ) -> Result<Self> {
        let provide = async |number: usize| {
            let client =
                eventually("a connection", async || NamingClient::connect(nodes[number % NODES]).await)
                    .await?;
            let (first, port) = (number / INSTANCES_EACH, 1 + (number % INSTANCES_EACH) as u16);
            for service in (first..services).step_by(connections / INSTANCES_EACH) {
                // A node sheds a part of a storm, and SDKs then try again.
                eventually("a registration", async || client.register(service, port).await).await?;
            }
            anyhow::Ok(client)
        };
        let providers =
            stream::iter(0..connections).map(provide).buffer_unordered(at_once).try_collect().await?;
        Ok(Self { services, _providers: providers })
    }

    pub async fn query(&self, cluster: &Cluster, time: Duration) -> Result<Load> {
        let clients = cluster.naming_clients(CLIENTS).await?;
        load::drive(cluster, clients, self.services, sleep(time), expect_whole).await
    }
}

/// Checks that each node lists all instances. It polls, because Nacos and r-nacos copy them later.
pub async fn check(cluster: &Cluster, services: usize) -> Result<()> {
    for client in cluster.naming_clients(NODES).await? {
        for service in (0..services).step_by(services.div_ceil(CHECKED_MAX)) {
            eventually("a whole list", async || expect_whole(&client, service).await).await?;
        }
    }
    Ok(())
}

async fn expect_whole(client: &NamingClient, service: usize) -> Result<()> {
    let found = client.query(service).await?.len();
    ensure!(found == INSTANCES_EACH, "the service {service} has {found} instances");
    Ok(())
}
