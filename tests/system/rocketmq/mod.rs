//! RocketMQ's name server. `scripts/test-rocketmq` runs the tests that need RocketMQ's own programs.

mod access;
mod bad_input;
mod commands;
mod comparison;
mod failures;
mod messages;
mod mqadmin;
mod reports;

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::rocketmq::{Call, Remoting};
use harness::{Cluster, Node, eventually};
use itertools::Itertools;

use crate::BINARY;

const TOPICS: [&str; 2] = ["T", "U"];
/// What [`route`] gives for a topic that no broker has.
const NO_ROUTE: &str = "17";

fn namesrv(cluster: &Cluster, index: usize) -> SocketAddr {
    cluster.subnet.http(100 + index as u8)
}

fn all_namesrvs(cluster: &Cluster) -> Vec<SocketAddr> {
    (0..cluster.nodes.len()).map(|index| namesrv(cluster, index)).collect()
}

fn prepared(size: u8, flags: &[&str]) -> Result<Cluster> {
    let mut cluster = Cluster::new(BINARY, size, flags)?;
    for (index, address) in all_namesrvs(&cluster).into_iter().enumerate() {
        cluster[index].flags.push(format!("--namesrv-listen={address}"));
    }
    Ok(cluster)
}

async fn started(size: u8, flags: &[&str]) -> Result<Cluster> {
    let mut cluster = prepared(size, flags)?;
    cluster.start().await?;
    crate::wait_for_latest_version(&cluster).await?;
    Ok(cluster)
}

async fn connect(cluster: &Cluster, index: usize) -> Result<Remoting> {
    Remoting::connect(namesrv(cluster, index)).await
}

/// A connection to each node that is running, as a broker has.
struct Channels(Vec<Remoting>);

impl Channels {
    async fn open(cluster: &Cluster) -> Result<Self> {
        let running = cluster.nodes.iter().positions(Node::is_started);
        try_join_all(running.map(|index| connect(cluster, index))).await.map(Self)
    }

    async fn opened_with(cluster: &Cluster, call: &Call) -> Result<Self> {
        let mut channels = Self::open(cluster).await?;
        channels.ok(call).await.map(|()| channels)
    }

    async fn ok(&mut self, call: &Call) -> Result<()> {
        try_join_all(self.0.iter_mut().map(|channel| channel.ok(call))).await.map(drop)
    }
}

/// Describes a route by each group's name, permission and broker ids, as in `a 6 0,1; b 6 0`.
async fn route(channel: &mut Remoting, topic: &str) -> Result<String> {
    let answer = channel.call(&Call::route(topic)).await?;
    if answer.code != 0 {
        return Ok(answer.code.to_string());
    }
    let json = answer.json()?;
    let [groups, queues] =
        ["brokerDatas", "queueDatas"].map(|name| json[name].as_array().into_iter().flatten());
    let shares = groups.zip_eq(queues).map(|(group, queues)| {
        let ids = group["brokerAddrs"].as_object().into_iter().flatten().map(|(id, _)| id);
        format!("{} {} {}", group["brokerName"].as_str().unwrap_or_default(), queues["perm"], ids.format(","))
    });
    Ok(shares.format("; ").to_string())
}

/// Asks each running node once.
async fn all_give(cluster: &Cluster, topic: &str, expected: &str) -> Result<()> {
    for mut channel in Channels::open(cluster).await?.0 {
        let found = route(&mut channel, topic).await?;
        ensure!(found == expected, "the route of {topic} is {found:?}, not {expected:?}");
    }
    Ok(())
}

async fn all_come_to_give(cluster: &Cluster, topic: &str, expected: &str) -> Result<()> {
    eventually("a route", async || all_give(cluster, topic, expected).await).await
}

fn put_kv(namespace: &str, key: &str, value: &str) -> Call {
    Call::new(100, &[("namespace", namespace), ("key", key), ("value", value)])
}

fn get_kv(namespace: &str, key: &str) -> Call {
    Call::new(101, &[("namespace", namespace), ("key", key)])
}

fn wipe(group: &str) -> Call {
    Call::new(205, &[("brokerName", group)])
}
