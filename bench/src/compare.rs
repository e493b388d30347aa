//! The workloads that all systems run.

use std::time::Duration;

use anyhow::{Context, Result};
use harness::Signal;
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::configs::DEFAULT_BYTES;
use crate::report::{Results, median, rows};
use crate::system::System;
use crate::workloads::listeners::ListenerGroup;
use crate::workloads::load::{CLIENTS, Dataset};
use crate::workloads::{failover, restart};

pub const KEYS: usize = 1000;
pub const MANY_KEYS: usize = 100_000;
const LISTENERS: usize = 3000;
const DELIVERIES: usize = 5;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Part {
    Load,
    Listeners,
    Failover,
    Size,
}

impl Part {
    /// Runs this part on a new cluster, so that earlier parts cannot affect it.
    pub async fn run(self, system: System, time: Duration, results: &mut Results) -> Result<()> {
        let mut cluster = Cluster::start(system).await?;
        match self {
            Self::Load => {
                let dataset = Dataset::fill(&cluster, KEYS).await?;
                publishes(&cluster, &dataset, time, system, results).await?;
                reads(&cluster, &dataset, time, system, results).await?;
            }
            Self::Listeners => {
                let mut listeners = ListenerGroup::new(&cluster, DEFAULT_BYTES).await?;
                let memory = listeners.add_listeners(LISTENERS).await?;
                results.add(system, &rows::DELIVERY, delivery_ms(&mut listeners).await?);
                results.add(system, &rows::LISTENER_MEMORY, memory);
            }
            Self::Failover => {
                let killed = failover::stop_leader(&mut cluster, Signal::KILL).await?;
                results.add(system, &rows::KILL_GAP, ms(killed.gap));
                drop(cluster);
                let stopped = failover::stop_leader(&mut Cluster::start(system).await?, Signal::TERM).await?;
                results.add(system, &rows::STOP_GAP, ms(stopped.gap));
                results.add(system, &rows::STOP_FAILURES, stopped.failed_writes as f64);
            }
            Self::Size => {
                let dataset = Dataset::fill(&cluster, MANY_KEYS).await?;
                results.add(system, &rows::MEMORY, cluster.resident_kib()? / 1024.0);
                let restart = restart::restart(&mut cluster, &dataset).await?;
                results.add(system, &rows::RESTART, ms(restart.took));
                if system == System::Raftconf {
                    results.add(system, &rows::FILES_REWRITTEN, restart.files_rewritten as f64);
                }
            }
        }
        Ok(())
    }
}

/// Measures publishes by a single writer, and then by concurrent writers.
pub async fn publishes(
    cluster: &Cluster,
    dataset: &Dataset,
    time: Duration,
    column: impl ToString + Copy,
    results: &mut Results,
) -> Result<()> {
    let [leader, ..] = cluster.roles().await?;
    let writers = cluster.clients(CLIENTS).await?;
    dataset.write(cluster, writers.clone(), sleep(cluster.system.warm_up())).await?;
    cluster.await_idle().await?;
    let alone = dataset.write(cluster, vec![cluster.client(leader).await?], sleep(time / 2)).await?;
    let together = dataset.write(cluster, writers, sleep(time)).await?;
    dataset.check(cluster).await?;
    results.add(column, &rows::PUBLISHES, together.per_second());
    results.add(column, &rows::PUBLISH_P99, together.percentile_ms(99));
    results.add(column, &rows::PUBLISH_CPU, together.cpu_micros());
    results.add(column, &rows::SINGLE_WRITER_P50, alone.percentile_ms(50));
    cluster.await_idle().await
}

pub async fn reads(
    cluster: &Cluster,
    dataset: &Dataset,
    time: Duration,
    column: impl ToString + Copy,
    results: &mut Results,
) -> Result<()> {
    let readers = cluster.clients(CLIENTS).await?;
    dataset.read(cluster, readers.clone(), cluster.system.warm_up()).await?;
    let load = dataset.read(cluster, readers, time).await?;
    results.add(column, &rows::READS, load.per_second());
    results.add(column, &rows::READ_CPU, load.cpu_micros());
    Ok(())
}

/// Returns the median of several deliveries.
pub async fn delivery_ms(listeners: &mut ListenerGroup<'_>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..DELIVERIES {
        times.push(ms(listeners.deliver().await?));
    }
    median(times).context("nothing was delivered")
}

pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
