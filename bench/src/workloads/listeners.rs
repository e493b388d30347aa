//! Measures the memory that listeners cost, and how soon a change reaches all of them.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::stream::{self, FuturesUnordered, StreamExt, TryStreamExt};
use harness::{eventually, md5, with_timeout};
use tokio::time::{Instant, sleep};

use crate::client::Listener;
use crate::cluster::Cluster;
use crate::configs::{self, DEFAULT_BYTES};
use crate::system::NODES;
use crate::workloads::load::Dataset;

/// Every listener subscribes to this config, whose number is outside any dataset.
const SHARED: usize = 9_999_999;
const CONNECTING_MAX: usize = 64;
/// This lets the servers process the acks and other work that one round has caused.
const SETTLE_TIME: Duration = Duration::from_millis(500);
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Delivery {
    /// This is the time from sending a publish until the last listener has its content.
    pub took: Duration,
    pub server_cpu_each: Duration,
}

pub struct ListenerGroup<'a> {
    cluster: &'a Cluster,
    listeners: Vec<Listener>,
    /// The keys and MD5s of the other configs. Each listener subscribes to a range of them.
    others: Vec<(String, String)>,
    others_each: usize,
    bytes: usize,
    version: usize,
}

impl<'a> ListenerGroup<'a> {
    /// Publishes the shared config with a size of `bytes`. The group has no listeners yet.
    pub async fn new(cluster: &'a Cluster, bytes: usize) -> Result<Self> {
        let listeners =
            Self { cluster, listeners: Vec::new(), others: Vec::new(), others_each: 0, bytes, version: 0 };
        let (key, content) = (configs::key(SHARED), listeners.content());
        cluster.client(0).await?.publish(&key, content.clone()).await?;
        for client in cluster.clients(NODES).await? {
            eventually("a config to spread", async || client.expect(&key, &content).await).await?;
        }
        Ok(listeners)
    }

    /// Each listener will subscribe to the shared config and to `listens - 1` configs of `dataset`.
    pub async fn with_listens(cluster: &'a Cluster, dataset: &Dataset, listens: usize) -> Result<Self> {
        let others = (0..dataset.len()).map(|key| (configs::key(key), md5(&dataset.content(key)))).collect();
        Ok(Self { others, others_each: listens - 1, ..Self::new(cluster, DEFAULT_BYTES).await? })
    }

    /// Returns the growth of the nodes' memory per connection, in KiB.
    pub async fn add_listeners(&mut self, connections: usize) -> Result<f64> {
        let before = self.cluster.resident_kib()?;
        self.connect(connections, CONNECTING_MAX).await?;
        sleep(SETTLE_TIME).await;
        Ok((self.cluster.resident_kib()? - before) * NODES as f64 / connections as f64)
    }

    /// Disconnects all listeners and reconnects them at once. Returns how long that takes.
    pub async fn reconnect(&mut self) -> Result<Duration> {
        let (connections, began) = (std::mem::take(&mut self.listeners).len(), Instant::now());
        // Wait for the old sockets to close, as old and new together may exceed the open-file limit.
        while fs::read_dir("/proc/self/fd")?.count() > connections / 10 {
            ensure!(began.elapsed() < DISCONNECT_TIMEOUT, "the listeners have not disconnected");
            sleep(SETTLE_TIME / 10).await;
        }
        self.connect(connections, connections).await?;
        Ok(began.elapsed())
    }

    pub async fn deliver(&mut self) -> Result<Delivery> {
        let count = self.listeners.len() as u32;
        self.version += 1;
        let (publisher, key, content) = (self.cluster.client(0).await?, configs::key(SHARED), self.content());
        let holding: FuturesUnordered<_> =
            self.listeners.iter_mut().map(|one| one.await_content(&content)).collect();

        let (cpu_before, began) = (self.cluster.cpu_time()?, Instant::now());
        let all =
            async { tokio::try_join!(publisher.publish(&key, content.clone()), holding.try_collect::<()>()) };
        with_timeout("all listeners to hold a change", all).await??;
        let (took, server_cpu) = (began.elapsed(), self.cluster.cpu_time()? - cpu_before);
        sleep(SETTLE_TIME).await;
        Ok(Delivery { took, server_cpu_each: server_cpu / count })
    }

    async fn connect(&mut self, connections: usize, at_once: usize) -> Result<()> {
        let shared = (configs::key(SHARED), md5(&self.content()));
        let listen = async |number: usize| {
            let others =
                (0..self.others_each).map(|nth| (number * self.others_each + nth) % self.others.len());
            let held: Vec<_> = others.map(|key| &self.others[key]).chain([&shared]).cloned().collect();
            self.cluster.client(number % NODES).await?.listen(&held).await
        };
        let listeners = stream::iter(0..connections).map(listen).buffer_unordered(at_once);
        self.listeners = listeners.try_collect().await?;
        Ok(())
    }

    fn content(&self) -> String {
        configs::content(SHARED, self.version, self.bytes)
    }
}
