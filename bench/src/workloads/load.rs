//! Closed-loop load: each client sends its next request when the previous one has been answered.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use futures::stream::{FuturesUnordered, TryStreamExt};
use harness::{eventually, with_timeout};
use tokio::time::{Instant, sleep};

use crate::client::Client;
use crate::cluster::Cluster;
use crate::configs::{self, DEFAULT_BYTES};
use crate::system::NODES;

pub const CLIENTS: usize = 64;

/// At most this many configs are read back, spread evenly over the dataset.
const CHECKED_MAX: usize = 1000;

/// A prime stride visits all keys of a client, and avoids reading neighbors in a row.
const STRIDE: usize = 7919;

/// The configs in a cluster, each with the version that was last acknowledged.
pub struct Dataset {
    versions: Vec<Cell<usize>>,
}

pub struct Load {
    /// The latencies are sorted.
    latencies: Vec<Duration>,
    took: Duration,
    server_cpu: Duration,
}

impl Load {
    pub fn per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.took.as_secs_f64()
    }

    pub fn percentile_ms(&self, percent: usize) -> f64 {
        self.latencies[(self.latencies.len() - 1) * percent / 100].as_secs_f64() * 1e3
    }

    /// Returns the CPU time of all nodes per request.
    pub fn cpu_micros(&self) -> f64 {
        self.server_cpu.as_secs_f64() * 1e6 / self.latencies.len() as f64
    }
}

impl Dataset {
    /// Publishes that many configs.
    pub async fn fill(cluster: &Cluster, configs: usize) -> Result<Self> {
        let dataset = Self { versions: vec![Cell::new(0); configs] };
        let fill = async |(first, client)| {
            for key in (first..configs).step_by(CLIENTS) {
                with_timeout("a publish", dataset.publish(&client, key)).await??;
            }
            anyhow::Ok(())
        };
        let writers = cluster.clients(CLIENTS).await?.into_iter().enumerate().map(fill);
        writers.collect::<FuturesUnordered<_>>().try_collect::<()>().await?;
        dataset.check(cluster).await?;
        cluster.await_idle().await?;
        Ok(dataset)
    }

    /// Each client writes its own keys until `end` completes.
    pub async fn write(&self, cluster: &Cluster, clients: Vec<Client>, end: impl Future) -> Result<Load> {
        drive(cluster, clients, self.len(), end, async |client, key| self.publish(client, key).await).await
    }

    pub async fn read(&self, cluster: &Cluster, clients: Vec<Client>, time: Duration) -> Result<Load> {
        drive(cluster, clients, self.len(), sleep(time), async |client, key| self.expect(client, key).await)
            .await
    }

    /// Checks that each node serves the acknowledged writes. It polls, because r-nacos may lag.
    pub async fn check(&self, cluster: &Cluster) -> Result<()> {
        let on = async |client: Client| {
            for key in (0..self.len()).step_by(self.len().div_ceil(CHECKED_MAX)) {
                eventually("an acknowledged write", async || self.expect(&client, key).await).await?;
            }
            anyhow::Ok(())
        };
        try_join_all(cluster.clients(NODES).await?.into_iter().map(on)).await.map(drop)
    }

    pub fn len(&self) -> usize {
        self.versions.len()
    }

    pub fn content(&self, key: usize) -> String {
        configs::content(key, self.versions[key].get(), DEFAULT_BYTES)
    }

    pub async fn expect(&self, client: &Client, key: usize) -> Result<()> {
        client.expect(&configs::key(key), &self.content(key)).await
    }

    async fn publish(&self, client: &Client, key: usize) -> Result<()> {
        self.versions[key].update(|version| version + 1);
        client.publish(&configs::key(key), self.content(key)).await
    }
}

/// Each client calls with its own share of the `keys`, until `end` completes.
pub async fn drive<C>(
    cluster: &Cluster,
    clients: Vec<C>,
    keys: usize,
    end: impl Future,
    call: impl AsyncFn(&C, usize) -> Result<()>,
) -> Result<Load> {
    drive_with(|| cluster.cpu_time(), clients, keys, end, call).await
}

/// As [`drive`], for servers of which only the CPU time is known.
pub async fn drive_with<C>(
    cpu_time: impl Fn() -> Result<Duration>,
    clients: Vec<C>,
    keys: usize,
    end: impl Future,
    call: impl AsyncFn(&C, usize) -> Result<()>,
) -> Result<Load> {
    let (count, has_ended) = (clients.len(), Cell::new(false));
    let run_client = async |(number, client): (usize, C)| {
        let (own_keys, mut latencies) = ((keys - number).div_ceil(count), Vec::new());
        while !has_ended.get() {
            let (key, sent) = (number + latencies.len() * STRIDE % own_keys * count, Instant::now());
            with_timeout("an answer", call(&client, key)).await??;
            latencies.push(sent.elapsed());
        }
        anyhow::Ok(latencies)
    };
    let calls = clients.into_iter().enumerate().map(run_client).collect::<FuturesUnordered<_>>();
    let ending = async {
        end.await;
        has_ended.set(true);
        Ok(())
    };

    let (began, cpu_before) = (Instant::now(), cpu_time()?);
    let (mut latencies, ()) = tokio::try_join!(biased; calls.try_concat(), ending)?;
    let (took, server_cpu) = (began.elapsed(), cpu_time()? - cpu_before);
    latencies.sort();
    Ok(Load { latencies, took, server_cpu })
}
