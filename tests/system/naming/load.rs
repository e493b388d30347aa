//! Many clients at once. The numbers are those of issues in alibaba/nacos.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use harness::{Cluster, NamingCalls, NamingClient, eventually, host};
use itertools::Itertools;
use serde_json::json;

use super::clients::{Provider, Subscriber};
use super::failures::control_on;
use super::{SERVICE, SHORT_GRACE, all_list, started_for_naming};
use crate::call::with;
use crate::scaled;

async fn providers(cluster: &Cluster, ports: &[u16]) -> Result<Vec<Provider>> {
    stream::iter(ports)
        .map(|&port| Provider::start(cluster, port.into(), port))
        .buffered(64)
        .try_collect()
        .await
}

async fn log_entries(cluster: &Cluster) -> Result<f64> {
    cluster[cluster.leader().await?].http().metric("log_entries_total").await
}

/// #12344 and #9245
#[tokio::test(flavor = "multi_thread")]
async fn after_a_rolling_restart_all_nodes_agree_and_the_connections_even_out() -> Result<()> {
    let mut cluster = started_for_naming(3, scaled(SHORT_GRACE, &["--instance-grace", "30s"])).await?;
    let ports = (1..=scaled(60, 6000)).collect_vec();
    let (_providers, subscriber) =
        (providers(&cluster, &ports).await?, Subscriber::start(&cluster, 0).await?);
    let _control = control_on(&cluster, 2).await?;
    for node in 0..3 {
        cluster[node].stop().await?;
        cluster.start().await?;
    }
    let even = ports.len() as f64 / 3.0;
    for node in &cluster.nodes {
        node.http().wait_for_metric("connections", |count| (count - even).abs() <= 0.25 * even).await?;
    }
    all_list(&cluster, &ports).await?;
    subscriber.has_always_held(&ports)
}

/// #6967 and #8884
#[tokio::test(flavor = "multi_thread")]
async fn the_cluster_recovers_while_providers_keep_coming() -> Result<()> {
    let mut cluster = started_for_naming(3, SHORT_GRACE).await?;
    let count = scaled(100, 2000);
    let mut all = providers(&cluster, &(1..=count).collect_vec()).await?;
    let subscriber = Subscriber::start(&cluster, 0).await?;
    for round in 1..3 {
        let leader = cluster.leader().await?;
        let _control = control_on(&cluster, leader).await?;
        let ports = round * count + 1..=(round + 1) * count;
        let mut wave =
            FuturesUnordered::from_iter(ports.map(|port| Provider::start(&cluster, port.into(), port)));
        all.extend(wave.try_next().await?);
        for node in [leader, (leader + 1) % 3] {
            cluster[node].kill();
        }
        cluster.start().await?;
        all.extend(wave.try_collect::<Vec<_>>().await?);
        all_list(&cluster, &(1..=(round + 1) * count).collect_vec()).await?;
    }
    subscriber.has_always_held(&(1..=count).collect_vec())
}

/// #11637
#[tokio::test]
async fn a_subscriber_that_stops_reading_costs_no_more_than_its_latest_list() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let node = &cluster[0];
    let (deaf, provider) =
        (NamingClient::connect_without_acks(node.listen).await?, NamingClient::connect(node.listen).await?);
    NamingCalls(&deaf).subscribe(SERVICE).await?.ok()?;
    let large = |port| with(host(port), json!({"metadata": {"padding": "x".repeat(30_000)}}));
    provider.calls().register_batch(SERVICE, (1..=32).map(large).collect()).await?.ok()?;

    let (before, changer) = (node.reset_peak_mib()?, NamingClient::connect(node.listen).await?);
    for port in 100..600 {
        changer.calls().register(SERVICE, port).await?.ok()?;
    }
    let grown = node.peak_mib()? - before;
    ensure!(grown < 100, "500 versions of a list of 1 MiB have taken {grown} MiB");
    Ok(())
}

#[tokio::test]
async fn a_subscriber_that_keeps_calling_and_reads_no_push_loses_its_connection() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let listen = cluster[0].listen;
    let (deaf, provider) =
        (NamingClient::connect_without_acks(listen).await?, NamingClient::connect(listen).await?);
    let large = |port| with(host(port), json!({"metadata": {"padding": "x".repeat(30_000)}}));
    for name in (0..30).map(|number| format!("service-{number}")) {
        provider.calls().register_batch(&name, (1..=8).map(large).collect()).await?.ok()?;
        NamingCalls(&deaf).subscribe(&name).await?.ok()?;
    }
    let mut calls = tokio::time::interval(Duration::from_secs(1));
    let keeps_calling = async {
        while deaf.call("HealthCheckRequest", json!({})).await.is_ok_and(|reply| reply.error_code() == 0) {
            calls.tick().await;
        }
    };
    tokio::time::timeout(2 * harness::WAIT_TIMEOUT, keeps_calling).await?;
    cluster[0].http().wait_for_metric("connections", |count| count == 1.0).await
}

#[tokio::test]
async fn each_version_of_a_list_is_encoded_once_for_all_subscribers() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let mut subscribers: Vec<_> =
        stream::iter(0..50).then(|_| Subscriber::start(&cluster, 0)).try_collect().await?;
    let encoded = async || cluster[0].http().metric("naming_lists_encoded_total").await;
    let (before, _provider) = (encoded().await?, Provider::start(&cluster, 0, 1).await?);
    for subscriber in &mut subscribers {
        subscriber.holds(&[1]).await?;
    }
    // The list is encoded, and then wrapped in a push.
    assert_eq!(encoded().await? - before, 2.0);
    Ok(())
}

#[tokio::test]
async fn a_quiet_fleet_writes_nothing_to_the_log() -> Result<()> {
    let cluster = started_for_naming(3, SHORT_GRACE).await?;
    let timeouts = |ms: &str| format!("preserved.heart.beat.timeout={ms},preserved.ip.delete.timeout={ms}");
    let _beats = Provider::beat(&cluster, vec![4], Duration::from_secs(3));
    let _connected = providers(&cluster, &[1, 2, 3]).await?;
    for (port, timeout_ms) in [(4, "6000"), (5, "15000")] {
        cluster[0].http().register(SERVICE, port, &[("metadata", &timeouts(timeout_ms))]).await?;
    }
    all_list(&cluster, &[1, 2, 3, 4, 5]).await?;
    let before = log_entries(&cluster).await?;
    all_list(&cluster, &[1, 2, 3, 4]).await?;
    eventually("the removal of the control, and nothing else", async || {
        let entries = log_entries(&cluster).await? - before;
        ensure!(entries == 1.0, "there are {entries} new entries");
        Ok(())
    })
    .await
}
