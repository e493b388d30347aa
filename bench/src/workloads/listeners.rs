//! Many connections that listen, and how soon they all hold a change.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::stream::{self, FuturesUnordered, StreamExt, TryStreamExt};
use harness::{eventually, in_time, md5};
use tokio::time::{Instant, sleep};

use crate::client::Listener;
use crate::cluster::Cluster;
use crate::configs::{self, DEFAULT_BYTES};
use crate::system::NODES;
use crate::workloads::load::Dataset;

/// The config that all listen to. It is none of a store's.
const SHARED: usize = 9_999_999;
const CONNECTING_MAX: usize = 64;
/// For the acks of one round to be taken, and for whatever else it has caused.
const SETTLE_TIME: Duration = Duration::from_millis(500);
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct ListenerGroup<'a> {
    cluster: &'a Cluster,
    listeners: Vec<Listener>,
    /// The md5s of the other configs. Each listener has a stretch of them.
    others: Vec<(String, String)>,
    others_each: usize,
    bytes: usize,
    version: usize,
}

impl<'a> ListenerGroup<'a> {
    /// With no listeners yet. The shared config has this many bytes.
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

    /// Each listener has this many listens, of which all but one are to configs of `store`.
    pub async fn with_listens(cluster: &'a Cluster, dataset: &Dataset, listens: usize) -> Result<Self> {
        let others = (0..dataset.len()).map(|key| (configs::key(key), md5(&dataset.content(key)))).collect();
        Ok(Self { others, others_each: listens - 1, ..Self::new(cluster, DEFAULT_BYTES).await? })
    }

    /// Returns by how many KiB each connection has made its node grow.
    pub async fn add_listeners(&mut self, connections: usize) -> Result<f64> {
        let before = self.cluster.resident_kib()?;
        self.connect(connections, CONNECTING_MAX).await?;
        sleep(SETTLE_TIME).await;
        Ok((self.cluster.resident_kib()? - before) * NODES as f64 / connections as f64)
    }

    /// All hang up, and connect again at the same moment. Returns how long all that takes.
    pub async fn reconnect(&mut self) -> Result<Duration> {
        let (connections, began) = (std::mem::take(&mut self.listeners).len(), Instant::now());
        // Old and new sockets together may be more than a process may have.
        while fs::read_dir("/proc/self/fd")?.count() > connections / 10 {
            ensure!(began.elapsed() < DISCONNECT_TIMEOUT, "the listeners have not disconnected");
            sleep(SETTLE_TIME / 10).await;
        }
        self.connect(connections, connections).await?;
        Ok(began.elapsed())
    }

    /// The time from sending a publish until the last listener holds its content.
    pub async fn deliver(&mut self) -> Result<Duration> {
        self.version += 1;
        let (publisher, key, content) = (self.cluster.client(0).await?, configs::key(SHARED), self.content());
        let holding: FuturesUnordered<_> =
            self.listeners.iter_mut().map(|one| one.await_content(&content)).collect();

        let began = Instant::now();
        let all =
            async { tokio::try_join!(publisher.publish(&key, content.clone()), holding.try_collect::<()>()) };
        in_time("all listeners to hold a change", all).await??;
        let took = began.elapsed();
        sleep(SETTLE_TIME).await;
        Ok(took)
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
