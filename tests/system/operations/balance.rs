//! Connections even out after a rolling restart.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::{Client, Cluster, SdkProcess, eventually, md5, with_timeout};
use itertools::Itertools;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::sdks::{RustSdk, Sdk};
use crate::{scaled, seeded};

/// Listens to `app` as an SDK does, and goes to the next node when its stream ends.
async fn listen_with_failover(nodes: Vec<SocketAddr>, first: usize, held: watch::Sender<String>) {
    for node in nodes.iter().cycle().skip(first) {
        let session = async {
            let mut client = Client::connect(*node).await?;
            let known = md5(&held.borrow());
            let mut is_behind =
                client.listen(&[("app", known)]).await?.ok()?.body["changedConfigs"] != serde_json::json!([]);
            loop {
                if is_behind {
                    held.send_replace(client.query("app").await?.ok()?.text("content").into());
                }
                let push = client.stream.receive().await?;
                client.ack(&push)?;
                is_behind = push.kind == "ConfigChangeNotifyRequest";
            }
        };
        let _: Result<()> = session.await;
        sleep(Duration::from_millis(100)).await;
    }
}

async fn streams(cluster: &Cluster) -> Result<Vec<f64>> {
    try_join_all(cluster.nodes.iter().map(async |node| node.http().metric("connections").await)).await
}

async fn restart_each(cluster: &mut Cluster, clients: usize) -> Result<()> {
    for node in 0..3 {
        all_connected(cluster, clients).await?;
        cluster[node].stop().await?;
        all_connected(cluster, clients).await?;
        cluster.start().await?;
    }
    Ok(())
}

async fn all_connected(cluster: &Cluster, clients: usize) -> Result<()> {
    eventually("all to be connected", async || {
        let streams =
            try_join_all(cluster.running().map(async |node| node.http().metric("connections").await)).await?;
        ensure!(streams.iter().sum::<f64>() >= clients as f64, "{streams:?}");
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_end_within_a_fifth_of_even_and_miss_no_change() -> Result<()> {
    let (clients, mut cluster, mut tasks) = (scaled(45, 3000), seeded(&[]).await?, JoinSet::new());
    let nodes = cluster.nodes.iter().map(|node| node.listen).collect_vec();
    let held = (0..clients).map(|client| {
        let (holds, held) = watch::channel(String::new());
        tasks.spawn(listen_with_failover(nodes.clone(), client % 3, holds));
        held
    });
    let mut held = held.collect_vec();
    restart_each(&mut cluster, clients).await?;

    let (began, uneven, even) = (Instant::now(), streams(&cluster).await?, clients as f64 / 3.0);
    assert!(uneven[2] < 0.5 * even, "{uneven:?}");
    for version in 2.. {
        let content = format!("a={version}");
        cluster[0].http().write("app", &content).await?;
        for held in &mut held {
            with_timeout("a client to hold it", held.wait_for(|held| *held == content)).await??;
        }
        let streams = streams(&cluster).await?;
        if streams.iter().all(|count| (count - even).abs() <= 0.2 * even) {
            println!("from {uneven:?} to {streams:?} in {:?}, over {version} changes", began.elapsed());
            break;
        }
        ensure!(
            began.elapsed() < scaled(1, 5) * harness::WAIT_TIMEOUT,
            "from {uneven:?} only to {streams:?}"
        );
    }
    Ok(())
}

/// The SDK has the oldest stream on a node with more than its share, so it is the first to be moved.
async fn is_moved_and_notified<S: Sdk>() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    // A new node does not rebalance at first, and a restarted one does.
    cluster[0].stop().await?;
    cluster.start().await?;
    cluster[2].stop().await?;
    let mut sdk = S::listening_at(&[cluster[0].listen]).await?;
    cluster[0].http().wait_for_metric("listens", |listens| listens == 1.0).await?;
    let _crowd = try_join_all((0..30).map(|_| cluster[0].client())).await?;
    cluster.start().await?;
    cluster[0].http().wait_for_metric("rebalanced_total", |moved| moved >= 1.0).await?;
    cluster[1].http().write("app", "a=2").await?;
    eventually("the callback", async || sdk.receives("a=2").await).await
}

#[tokio::test]
async fn python_gets_a_change_made_while_it_was_moved() -> Result<()> {
    is_moved_and_notified::<SdkProcess>().await
}

#[tokio::test(flavor = "multi_thread")]
async fn rust_gets_a_change_made_while_it_was_moved_at_its_next_listen() -> Result<()> {
    is_moved_and_notified::<RustSdk>().await
}
