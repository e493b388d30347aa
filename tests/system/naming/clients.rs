//! Providers and subscribers that go to the next node when their stream ends, as SDKs do.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::{Cluster, Http, InstanceList, NamingClient, with_timeout};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::SERVICE;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const BEAT_INTERVAL: Duration = Duration::from_millis(200);

/// Dropping it closes its connection, or ends its beats.
pub struct Provider {
    _task: AbortOnDropHandle<()>,
}

pub struct Subscriber {
    lists: watch::Receiver<Vec<InstanceList>>,
    _task: AbortOnDropHandle<()>,
}

fn nodes_from(cluster: &Cluster, first: usize) -> impl Iterator<Item = SocketAddr> + use<> {
    let all: Vec<_> = cluster.nodes.iter().map(|node| node.listen).collect();
    all.into_iter().cycle().skip(first)
}

impl Provider {
    /// It starts at once, and the future ends when it has registered.
    pub fn start(cluster: &Cluster, first: usize, port: u16) -> impl Future<Output = Result<Self>> + use<> {
        let (nodes, (registered, mut is_registered)) = (nodes_from(cluster, first), watch::channel(false));
        let task = tokio::spawn(async move {
            for node in nodes {
                let session = async {
                    let mut client = NamingClient::connect(node).await?;
                    client.calls().register(SERVICE, port).await?.ok()?;
                    registered.send_replace(true);
                    client.receive().await.context("the stream has ended")
                };
                session.await.ok();
                sleep(RETRY_INTERVAL).await;
            }
        });
        let provider = Self { _task: AbortOnDropHandle::new(task) };
        async move {
            with_timeout("a registration", is_registered.wait_for(|is_done| *is_done)).await??;
            Ok(provider)
        }
    }

    /// Sends light beats for instances that are registered already, each round to the next node.
    pub fn beat(cluster: &Cluster, ports: Vec<u16>, patience: Duration) -> Self {
        let nodes: Vec<Http> = cluster.nodes.iter().map(|node| node.http()).collect();
        let task = tokio::spawn(async move {
            for http in nodes.iter().cycle() {
                for &port in &ports {
                    if !timeout(patience, http.beat(SERVICE, port)).await.is_ok_and(|reply| reply.is_ok()) {
                        break;
                    }
                }
                sleep(BEAT_INTERVAL).await;
            }
        });
        Self { _task: AbortOnDropHandle::new(task) }
    }
}

impl Subscriber {
    /// Returns once it has a list.
    pub async fn start(cluster: &Cluster, first: usize) -> Result<Self> {
        let (nodes, (pushed, lists)) = (nodes_from(cluster, first), watch::channel(Vec::new()));
        let task = tokio::spawn(async move {
            for node in nodes {
                let session = async {
                    let mut client = NamingClient::connect(node).await?;
                    client.calls().subscribe(SERVICE).await?.ok()?;
                    while let Some(push) = client.receive().await {
                        let list = push.instance_list()?;
                        pushed.send_modify(|lists| lists.push(list));
                    }
                    anyhow::Ok(())
                };
                session.await.ok();
                sleep(RETRY_INTERVAL).await;
            }
        });
        let mut subscriber = Self { lists, _task: AbortOnDropHandle::new(task) };
        with_timeout("a first list", subscriber.lists.wait_for(|lists| !lists.is_empty())).await??;
        Ok(subscriber)
    }

    pub async fn holds(&mut self, ports: &[u16]) -> Result<()> {
        let is_wanted =
            |lists: &Vec<InstanceList>| lists.last().is_some_and(|list| list.healthy_ports() == ports);
        with_timeout(&format!("a push of {ports:?}"), self.lists.wait_for(is_wanted)).await??;
        Ok(())
    }

    /// Checks that every list so far had these ports, and that a changed list always had a higher stamp.
    pub fn has_always_held(&self, ports: &[u16]) -> Result<()> {
        let lists = self.lists.borrow();
        for list in lists.iter().map(InstanceList::healthy_ports) {
            ensure!(ports.iter().all(|port| list.binary_search(port).is_ok()), "a list had only {list:?}");
        }
        for [before, after] in lists.array_windows() {
            ensure!(
                after.last_ref_time > before.last_ref_time || after == before,
                "{after:?} came after {before:?}"
            );
        }
        Ok(())
    }
}
