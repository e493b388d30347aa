//! The workloads of service discovery.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use harness::{Signal, eventually, with_timeout};
use tokio::time::{Instant, sleep};

use crate::client::naming::{NamingClient, service_name};
use crate::cluster::Cluster;
use crate::compare::{KEYS, ms};
use crate::report::{Results, median, rows};
use crate::system::{NODES, System};
use crate::workloads::fleet::{self, Fleet, INSTANCES_EACH};
use crate::workloads::load::{self, CLIENTS, Dataset};
use crate::workloads::storm::Storm;

pub const SERVICES: usize = 10_000;
const FLEET_CONNECTIONS: usize = 1000;
const SUBSCRIBERS: usize = 1000;
const DELIVERIES: u16 = 5;
const STORM_CLIENTS: usize = 10_000;
const STORM_WATCHED_SERVICES: usize = 100;
/// Nodes move clients that come this soon after a start, and the benchmark's clients do not reconnect.
const REBALANCING_WINDOW: Duration = Duration::from_secs(3);
const CONFIG_WRITERS: usize = 4;
const ROLLING_INSTANCES: usize = 1000;
const ROLLING_AT_ONCE: usize = 10;
/// A fleet of this size that beat every 5 s would need more than two cores for that alone.
const BEAT_METADATA: &str = "preserved.heart.beat.interval=60000,preserved.heart.beat.timeout=180000,preserved.ip.delete.timeout=180000";
/// This is longer than the timeouts of a connection and of those beats.
const QUIET_TIME: Duration = Duration::from_secs(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    Pushes,
    Load,
    Memory,
    Quiet,
    Storm,
    Rolling,
}

impl Part {
    pub fn is_for(self, system: System) -> bool {
        match self {
            Self::Pushes | Self::Load | Self::Memory => {
                matches!(system, System::Raftconf | System::Rnacos | System::Nacos)
            }
            Self::Quiet | Self::Storm | Self::Rolling => system == System::Raftconf,
        }
    }

    pub async fn run(self, system: System, time: Duration, results: &mut Results) -> Result<()> {
        let mut cluster = Cluster::start(system).await?;
        match self {
            Self::Pushes => results.add(system, &rows::LIST_DELIVERY, deliver(&cluster).await?),
            Self::Load => {
                let fleet = Fleet::register(cluster.addresses(), KEYS, FLEET_CONNECTIONS, CLIENTS).await?;
                calls(&cluster, &fleet, time, system, results).await?;
            }
            Self::Memory => {
                let fleet =
                    Fleet::register(cluster.addresses(), SERVICES, FLEET_CONNECTIONS, CLIENTS).await?;
                fleet::check(&cluster, fleet.services).await?;
                cluster.await_idle().await?;
                results.add(system, &rows::FLEET_MEMORY, cluster.resident_kib()? / 1024.0);
            }
            Self::Quiet => results.add(system, &rows::QUIET_ENTRIES, quiet_entries(&cluster).await?),
            Self::Storm => storm(&mut cluster, time, results).await?,
            Self::Rolling => roll(&cluster, results).await?,
        }
        Ok(())
    }
}

/// Measures a fleet of this many times the usual number of services.
pub async fn scaled(
    cluster: &Cluster,
    factor: usize,
    column: &str,
    time: Duration,
    results: &mut Results,
) -> Result<()> {
    let fleet = Fleet::register(cluster.addresses(), factor * SERVICES, FLEET_CONNECTIONS, CLIENTS).await?;
    cluster.await_idle().await?;
    results.add(column, &rows::INSTANCES, (fleet.services * INSTANCES_EACH) as f64);
    results.add(column, &rows::NODE_MEMORY, cluster.resident_kib()? / 1024.0);
    calls(cluster, &fleet, time, column, results).await
}

async fn calls(
    cluster: &Cluster,
    fleet: &Fleet,
    time: Duration,
    column: impl ToString + Copy,
    results: &mut Results,
) -> Result<()> {
    fleet::check(cluster, fleet.services).await?;
    fleet.query(cluster, cluster.system.warm_up()).await?;
    results.add(column, &rows::QUERIES, fleet.query(cluster, time).await?.per_second());

    // Each registration replaces the client's instance with one at another port, so none is a repeat.
    let (clients, ports) =
        (cluster.naming_clients(CLIENTS).await?, vec![Cell::new(1000_u16); fleet.services]);
    let register = async |client: &NamingClient, service: usize| {
        ports[service].update(|port| 1000 + (port + 1) % 50_000);
        client.register(service, ports[service].get()).await
    };
    load::drive(cluster, clients.clone(), fleet.services, sleep(cluster.system.warm_up()), &register).await?;
    let load = load::drive(cluster, clients.clone(), fleet.services, sleep(time), &register).await?;
    for (service, port) in ports.iter().enumerate().take(CLIENTS) {
        let is_listed = async || {
            clients[0].query(service).await?.contains(&port.get()).then_some(()).context("it is not listed")
        };
        eventually("an acknowledged registration", is_listed).await?;
    }
    results.add(column, &rows::REGISTRATIONS, load.per_second());
    Ok(())
}

async fn subscribers(cluster: &Cluster) -> Result<Vec<NamingClient>> {
    let clients = cluster.naming_clients(SUBSCRIBERS).await?;
    let subscriptions = stream::iter(&clients).map(|client| client.subscribe(0)).buffer_unordered(CLIENTS);
    subscriptions.map_ok(drop).try_collect::<()>().await?;
    Ok(clients)
}

/// Returns the number of pushes that it took.
async fn await_list(subscriber: &NamingClient, is_wanted: impl Fn(&[u16]) -> bool) -> Result<usize> {
    let mut pushes = 1;
    while !is_wanted(&subscriber.next_list().await?) {
        pushes += 1;
    }
    Ok(pushes)
}

/// Returns the median time from sending a registration until the last subscriber holds it, in milliseconds.
async fn deliver(cluster: &Cluster) -> Result<f64> {
    let fleet = Fleet::register(cluster.addresses(), 1, INSTANCES_EACH, CLIENTS).await?;
    fleet::check(cluster, fleet.services).await?;
    let (subscribers, provider, mut times) =
        (subscribers(cluster).await?, cluster.naming_client(0).await?, Vec::new());
    // The first rounds only warm the servers up.
    for port in 1000..1000 + 2 * DELIVERIES {
        cluster.await_idle().await?;
        let holding =
            try_join_all(subscribers.iter().map(|one| await_list(one, move |ports| ports.contains(&port))));
        let began = Instant::now();
        with_timeout("all to hold a list", async { tokio::try_join!(provider.register(0, port), holding) })
            .await??;
        times.push(ms(began.elapsed()));
    }
    median(times.split_off(DELIVERIES.into())).context("nothing was delivered")
}

/// Half of the fleet is connected, and the other half beats.
async fn quiet_entries(cluster: &Cluster) -> Result<f64> {
    let fleet = Fleet::register(cluster.addresses(), SERVICES / 2, FLEET_CONNECTIONS, CLIENTS).await?;
    let nodes: Vec<_> = (0..NODES).map(|node| cluster.http(node)).collect();
    let beating =
        || stream::iter(itertools::iproduct!(SERVICES / 2..SERVICES, 1..=INSTANCES_EACH as u16)).map(Ok);
    let registered = beating().try_for_each_concurrent(CLIENTS, async |(service, port)| {
        nodes[service % NODES].register(&service_name(service), port, &[("metadata", BEAT_METADATA)]).await
    });
    registered.await?;
    let entries = async || nodes[0].metric("log_entries_total").await;
    let (before, began) = (entries().await?, Instant::now());
    while began.elapsed() < QUIET_TIME {
        let beats = beating().try_for_each_concurrent(CLIENTS, async |(service, port)| {
            nodes[usize::from(port) % NODES].beat(&service_name(service), port).await?.ok().map(drop)
        });
        tokio::try_join!(beats, sleep(QUIET_TIME / 4).map(Ok))?;
    }
    fleet::check(cluster, fleet.services).await?;
    Ok(entries().await? - before)
}

/// All nodes are killed and started again, and then all providers come back at once.
async fn storm(cluster: &mut Cluster, time: Duration, results: &mut Results) -> Result<()> {
    let (system, services) = (cluster.system, STORM_CLIENTS / INSTANCES_EACH);
    let dataset = Dataset::fill(cluster, KEYS).await?;
    let fleet = Fleet::register(cluster.addresses(), services, STORM_CLIENTS, CLIENTS).await?;
    let quiet = dataset.write(cluster, cluster.clients(CONFIG_WRITERS).await?, sleep(time)).await?;
    for node in 0..NODES {
        cluster.stop_node(node, Signal::KILL).await?;
    }
    drop(fleet);
    (0..NODES).try_for_each(|node| cluster.start_node(node))?;
    let cluster = &*cluster;
    cluster.await_ready().await?;
    sleep(REBALANCING_WINDOW).await;

    let (watcher, mut gone) = (cluster.naming_client(0).await?, 0);
    for service in 0..STORM_WATCHED_SERVICES {
        gone += INSTANCES_EACH - watcher.subscribe(service).await?.len();
    }
    let (writers, mut took) = (cluster.clients(CONFIG_WRITERS).await?, None);
    let mut storm = Storm::start(cluster, services, STORM_CLIENTS);
    let loaded = dataset.write(cluster, writers, async { took = Some(storm.registered().await) }).await?;
    let took = took.context("the providers have not come back")??;
    fleet::check(cluster, services).await?;
    while let Some(list) = watcher.next_list().now_or_never() {
        gone += INSTANCES_EACH - list?.len();
    }
    results.add(system, &rows::STORM_TIME, took.as_secs_f64());
    results.add(system, &rows::STORM_REMOVALS, gone as f64);
    results.add(system, &rows::STORM_QUIET_P99, quiet.percentile_ms(99));
    results.add(system, &rows::STORM_SLOWDOWN, loaded.percentile_ms(99) / quiet.percentile_ms(99));
    Ok(())
}

/// Each provider of one large service deregisters, and registers again at another port.
async fn roll(cluster: &Cluster, results: &mut Results) -> Result<()> {
    let (system, providers) = (cluster.system, cluster.naming_clients(ROLLING_INSTANCES).await?);
    let each = || stream::iter(providers.iter().zip(1_u16..)).map(Ok);
    each().try_for_each_concurrent(CLIENTS, |(provider, port)| provider.register(0, port)).await?;
    let subscribers = subscribers(cluster).await?;
    try_join_all(subscribers.iter().map(NamingClient::next_list)).await?;

    let encoded = async || cluster.http(0).metric("naming_lists_encoded_total").await;
    let (before, began, first_new) = (encoded().await?, Instant::now(), ROLLING_INSTANCES as u16 + 1);
    let restarts = each().try_for_each_concurrent(ROLLING_AT_ONCE, async |(provider, port)| {
        provider.deregister(0, port).await?;
        provider.register(0, first_new + port).await
    });
    let is_last =
        |ports: &[u16]| ports.len() == ROLLING_INSTANCES && ports.iter().all(|port| *port > first_new);
    let holding = try_join_all(subscribers.iter().map(|one| await_list(one, is_last)));
    let ((), pushes) = tokio::try_join!(restarts, holding)?;
    results.add(system, &rows::ROLLING_TIME, began.elapsed().as_secs_f64());
    results.add(system, &rows::ROLLING_PUSHES, pushes.iter().sum::<usize>() as f64 / SUBSCRIBERS as f64);
    results.add(system, &rows::ROLLING_ENCODINGS, encoded().await? - before);
    results.add(system, &rows::ROLLING_MEMORY, cluster.process(0)?.peak_kib()? / 1024.0);
    Ok(())
}
