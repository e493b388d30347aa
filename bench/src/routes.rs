//! Measures raftconf as a name server, beside RocketMQ's own.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use harness::rocketmq::{Call, MockBroker, Remoting};
use harness::{Subnet, eventually};
use tokio::time::{Instant, sleep};

use crate::process::Process;
use crate::report::{Results, rows};
use crate::system::{NODES, System};
use crate::workloads::load::{CLIENTS, drive_with};

const TOPICS: usize = 10_000;
const GROUPS: [&str; 2] = ["a", "b"];
const MANY_TOPICS: usize = 100_000;
/// RocketMQ takes frames of up to 16 MiB, so a broker with that many topics splits its registration.
const SPLIT_SIZE: usize = 800;

pub async fn run(system: System, time: Duration, results: &mut Results) -> Result<()> {
    let (dir, subnet) = (tempfile::Builder::new().prefix("raftconf-bench-").tempdir()?, Subnet::claim()?);
    let servers: Vec<_> = (0..NODES).map(|node| System::RocketMq.address(node, &subnet)).collect();
    let start = |node: usize| {
        let data_dir = dir.path().join(node.to_string());
        let mut command = system.command(node, &subnet, &data_dir, None)?;
        command.args((system == System::Raftconf).then(|| format!("--namesrv-listen={}", servers[node])));
        Process::spawn(command, &data_dir.with_extension("log"))
    };
    let processes = (0..NODES).map(start).collect::<Result<Vec<_>>>()?;
    let connect = async |node: usize| {
        let mut channel = Remoting::connect(servers[node % NODES]).await?;
        channel.ok(&Call::new(106, &[])).await.map(|_| channel)
    };
    let mut broker =
        try_join_all((0..NODES).map(|node| eventually("a name server", async move || connect(node).await)))
            .await?;
    let mut register =
        async |call: Call| try_join_all(broker.iter_mut().map(|channel| channel.ok(&call))).await.map(drop);
    for (group, id) in itertools::iproduct!(GROUPS, [0, 1]) {
        register(MockBroker::new(group, id).register((0..TOPICS).map(topic))).await?;
    }

    let query = async |channel: &RefCell<Option<Remoting>>, number| {
        let mut taken = channel.take().context("a client makes one call at a time")?;
        let body = taken.ok(&Call::route(&topic(number))).await?.body;
        channel.replace(Some(taken));
        ensure!(body.matches(".invalid:").count() == 2 * GROUPS.len(), "a route lacks a broker: {body}");
        Ok(())
    };
    let cpu_time = || processes.iter().map(Process::cpu_time).sum();
    let mut load = None;
    for span in [system.warm_up(), time] {
        let clients = try_join_all(
            (0..CLIENTS).map(async |number| connect(number).await.map(|one| RefCell::new(Some(one)))),
        )
        .await?;
        load = Some(drive_with(cpu_time, clients, TOPICS, sleep(span), query).await?);
    }
    let (load, resident_kib) =
        (load.context("no load has run")?, processes.iter().map(Process::resident_kib).sum::<Result<f64>>()?);
    results.add(system, &rows::ROUTE_QUERIES, load.per_second());
    results.add(system, &rows::ROUTE_CPU, load.cpu_micros());
    results.add(system, &rows::ROUTE_MEMORY, resident_kib / NODES as f64 / 1024.0);

    let (mut large, names) = (MockBroker::new("large", 0), (0..MANY_TOPICS).map(topic).collect::<Vec<_>>());
    let parts = names.chunks(SPLIT_SIZE).map(|part| {
        large.counter += 1;
        large.register(part)
    });
    let (parts, began) = (parts.collect::<Vec<_>>(), Instant::now());
    for part in parts {
        register(part).await?;
    }
    results.add(system, &rows::LARGE_REGISTRATION, began.elapsed().as_secs_f64());
    for node in 0..NODES {
        let listed = connect(node).await?.ok(&Call::new(206, &[])).await?.json()?;
        ensure!(listed["topicList"].as_array().map(Vec::len) == Some(MANY_TOPICS), "a node lacks topics");
    }
    Ok(())
}

fn topic(number: usize) -> String {
    format!("topic-{number}")
}
