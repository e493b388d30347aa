//! The workloads that all systems run.

use std::time::Duration;

use anyhow::{Context, Result};
use harness::Signal;
use tokio::time::sleep;

use crate::cluster::{Cluster, Handicap};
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
/// The sustained load lasts this many times as long as the others, so that it meets flushes and purges.
const SUSTAINED_FACTOR: u32 = 6;
const SYNC_DELAY: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    Load,
    Sustained,
    SlowSync,
    Listeners,
    Failover,
    Size,
}

impl Part {
    /// The long parts are only about the cost of syncing, which r-nacos does not do.
    pub fn is_for(self, system: System) -> bool {
        match self {
            Self::Listeners => true,
            Self::Sustained | Self::SlowSync => system.is_raftconf() || system.is_etcd(),
            Self::Load | Self::Failover | Self::Size => system != System::Stub,
        }
    }

    /// Runs this part on a new cluster, so that earlier parts cannot affect it.
    pub async fn run(self, system: System, time: Duration, results: &mut Results) -> Result<()> {
        let mut cluster = match self {
            Self::SlowSync => Cluster::start_with(system, Handicap::SlowSyncs(SYNC_DELAY)).await?,
            _ => Cluster::start(system).await?,
        };
        match self {
            Self::Load => {
                let dataset = Dataset::fill(&cluster, KEYS).await?;
                publishes(&cluster, &dataset, time, system, results).await?;
                reads(&cluster, &dataset, time, system, results).await?;
            }
            Self::Sustained => sustain(&cluster, time * SUSTAINED_FACTOR, results).await?,
            Self::SlowSync => {
                let dataset = Dataset::fill(&cluster, KEYS).await?;
                let load = dataset.write(&cluster, cluster.clients(CLIENTS).await?, sleep(time)).await?;
                dataset.check(&cluster).await?;
                results.add(system, &rows::SLOW_SYNC_PUBLISHES, load.per_second());
            }
            Self::Listeners => {
                let mut listeners = ListenerGroup::new(&cluster, DEFAULT_BYTES).await?;
                let memory = listeners.add_listeners(LISTENERS).await?;
                let (delivery_ms, cpu_micros) = deliveries(&mut listeners).await?;
                results.add(system, &rows::DELIVERY, delivery_ms);
                results.add(system, &rows::DELIVERY_CPU, cpu_micros);
                if system != System::Stub {
                    results.add(system, &rows::LISTENER_MEMORY, memory);
                }
            }
            Self::Failover => {
                let killed = failover::stop_leader(cluster, Signal::KILL).await?;
                results.add(system, &rows::KILL_GAP, ms(killed.gap));
                let paused = failover::stop_leader(Cluster::start(system).await?, Signal::STOP).await?;
                results.add(system, &rows::PAUSE_GAP, ms(paused.gap));
                let stopped = failover::stop_leader(Cluster::start(system).await?, Signal::TERM).await?;
                results.add(system, &rows::STOP_GAP, ms(stopped.gap));
                results.add(system, &rows::STOP_FAILURES, stopped.failed_writes as f64);
            }
            Self::Size => {
                let dataset = Dataset::fill(&cluster, MANY_KEYS).await?;
                results.add(system, &rows::MEMORY, cluster.resident_kib()? / 1024.0);
                let restart = restart::restart(&mut cluster, &dataset).await?;
                results.add(system, &rows::RESTART, ms(restart.took));
                if system.is_raftconf() {
                    results.add(system, &rows::FILES_REWRITTEN, restart.files_rewritten as f64);
                }
                let took = restart::restart_after_kill(&mut cluster, &dataset, time / 2).await?;
                results.add(system, &rows::KILL_RESTART, ms(took));
            }
        }
        Ok(())
    }
}

/// Writes as fast as it can for all that time, and counts raftconf's elections.
pub async fn sustain(cluster: &Cluster, time: Duration, results: &mut Results) -> Result<()> {
    let (system, dataset) = (cluster.system, Dataset::fill(cluster, KEYS).await?);
    let count_elections = async || cluster.http(0).metric("leader_changes_total").await;
    let before = if system.is_raftconf() { Some(count_elections().await?) } else { None };
    let load = dataset.write(cluster, cluster.clients(CLIENTS).await?, sleep(time)).await?;
    dataset.check(cluster).await?;
    results.add(system, &rows::SUSTAINED_PUBLISHES, load.per_second());
    results.add(system, &rows::SUSTAINED_P99, load.percentile_ms(99));
    if let Some(before) = before {
        results.add(system, &rows::ELECTIONS, count_elections().await? - before);
    }
    Ok(())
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

/// Returns the median time of several deliveries in milliseconds, and the mean CPU time for each listener in
/// microseconds. The kernel counts CPU time too coarsely for a median.
pub async fn deliveries(listeners: &mut ListenerGroup<'_>) -> Result<(f64, f64)> {
    let (mut times, mut cpu) = (Vec::new(), Duration::ZERO);
    for _ in 0..DELIVERIES {
        let delivery = listeners.deliver().await?;
        times.push(ms(delivery.took));
        cpu += delivery.server_cpu_each;
    }
    Ok((median(times).context("nothing was delivered")?, cpu.as_secs_f64() * 1e6 / DELIVERIES as f64))
}

pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
