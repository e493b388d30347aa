//! The workloads that all systems run.

use std::time::Duration;

use anyhow::{Context, Result};
use harness::Signal;
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::configs::USUAL_BYTES;
use crate::report::{Sheet, median, rows};
use crate::system::System;
use crate::workloads::listeners::Audience;
use crate::workloads::load::{CLIENTS, Store};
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
    /// On a new cluster.
    pub async fn run(self, system: System, time: Duration, sheet: &mut Sheet) -> Result<()> {
        let mut cluster = Cluster::start(system).await?;
        match self {
            Self::Load => {
                let store = Store::fill(&cluster, KEYS).await?;
                publishes(&cluster, &store, time, system, sheet).await?;
                reads(&cluster, &store, time, system, sheet).await?;
            }
            Self::Listeners => {
                let mut audience = Audience::new(&cluster, USUAL_BYTES).await?;
                let memory = audience.gather(LISTENERS).await?;
                sheet.add(system, &rows::DELIVERY, delivery_ms(&mut audience).await?);
                sheet.add(system, &rows::LISTENER_MEMORY, memory);
            }
            Self::Failover => {
                let killed = failover::end_leader(&mut cluster, Signal::KILL).await?;
                sheet.add(system, &rows::KILL_GAP, ms(killed.gap));
                drop(cluster);
                let stopped = failover::end_leader(&mut Cluster::start(system).await?, Signal::TERM).await?;
                sheet.add(system, &rows::STOP_GAP, ms(stopped.gap));
                sheet.add(system, &rows::STOP_FAILURES, stopped.failed_writes as f64);
            }
            Self::Size => {
                let store = Store::fill(&cluster, MANY_KEYS).await?;
                sheet.add(system, &rows::MEMORY, cluster.resident_kib()? / 1024.0);
                let restart = restart::restart(&mut cluster, &store).await?;
                sheet.add(system, &rows::RESTART, ms(restart.took));
                if system == System::Raftconf {
                    sheet.add(system, &rows::FILES_REWRITTEN, restart.files_rewritten as f64);
                }
            }
        }
        Ok(())
    }
}

/// By one writer, and then by many.
pub async fn publishes(
    cluster: &Cluster,
    store: &Store,
    time: Duration,
    column: impl ToString + Copy,
    sheet: &mut Sheet,
) -> Result<()> {
    let [leader, ..] = cluster.roles().await?;
    let writers = cluster.clients(CLIENTS).await?;
    store.write(cluster, writers.clone(), sleep(cluster.system.warm_up())).await?;
    cluster.rest().await?;
    let alone = store.write(cluster, vec![cluster.client(leader).await?], sleep(time / 2)).await?;
    let together = store.write(cluster, writers, sleep(time)).await?;
    store.check(cluster).await?;
    sheet.add(column, &rows::PUBLISHES, together.per_second());
    sheet.add(column, &rows::PUBLISH_P99, together.percentile_ms(99));
    sheet.add(column, &rows::PUBLISH_CPU, together.cpu_micros());
    sheet.add(column, &rows::LONE_PUBLISH, alone.percentile_ms(50));
    cluster.rest().await
}

pub async fn reads(
    cluster: &Cluster,
    store: &Store,
    time: Duration,
    column: impl ToString + Copy,
    sheet: &mut Sheet,
) -> Result<()> {
    let readers = cluster.clients(CLIENTS).await?;
    store.read(cluster, readers.clone(), cluster.system.warm_up()).await?;
    let load = store.read(cluster, readers, time).await?;
    sheet.add(column, &rows::READS, load.per_second());
    sheet.add(column, &rows::READ_CPU, load.cpu_micros());
    Ok(())
}

/// The median of several.
pub async fn delivery_ms(audience: &mut Audience<'_>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..DELIVERIES {
        times.push(ms(audience.deliver().await?));
    }
    median(times).context("nothing was delivered")
}

pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
