//! Slow work never holds up a heartbeat, and so causes no election.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use harness::{Cluster, Reply, eventually, md5};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::access::started_with_auth;
use crate::cli::cli;
use crate::{BEHIND_A_PROXY, BINARY};

async fn elections(cluster: &Cluster) -> Result<Vec<f64>> {
    cluster.leader().await?;
    try_join_all(cluster.nodes.iter().map(async |node| node.http().metric("leader_changes_total").await))
        .await
}

/// Returns a cluster that `n1` leads. On that node, strace delays `system_call` as `delay` says.
async fn led_by_slow_node(system_call: &str, delay: &str) -> Result<Cluster> {
    let mut cluster = Cluster::new(BINARY, 3, &[])?;
    let strace = format!(
        "strace --daemonize --follow-forks --seccomp-bpf --output=/dev/null \
         --trace={system_call} --inject={system_call}:{delay}"
    );
    cluster[0].command.splice(..0, strace.split(' ').map(Into::into));
    cluster.start().await?;
    cli(cluster.running(), "cluster transfer n1").says("").await?;
    Ok(cluster)
}

/// Returns text that does not compress.
fn noise(mib: usize) -> String {
    (0..1 << 15).map(|count| md5(&count.to_string())).collect::<String>().repeat(mib)
}

#[tokio::test]
async fn a_leader_whose_disk_stalls_stays_while_the_followers_commit() -> Result<()> {
    let cluster = led_by_slow_node("fdatasync", "delay_enter=4s:when=100").await?;
    let (before, leader, follower) = (elections(&cluster).await?, cluster[0].http(), cluster[1].http());
    for count in 0.. {
        follower.write("app", &count.to_string()).await?;
        // The count is read first, so that a sync between the two calls cannot pass for a slow one.
        if leader.metric("sync_seconds_count").await?
            > leader.metric("sync_seconds_bucket{le=\"2.5\"}").await?
        {
            break;
        }
        ensure!(count < 10_000, "no sync has stalled");
    }
    assert_eq!(elections(&cluster).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_leader_stays_while_rocksdb_stalls_its_writes() -> Result<()> {
    // RocksDB makes this call for each MiB of a table, and the log never makes it.
    let cluster = led_by_slow_node("sync_file_range", "delay_enter=300ms").await?;
    let (before, leader, content) = (elections(&cluster).await?, cluster[0].http(), noise(4));
    for count in 0.. {
        cluster[1].http().write(&count.to_string(), &content).await?;
        if leader.metric("rocksdb_stalls_total").await? > 0.0 {
            break;
        }
        ensure!(count < 100, "RocksDB has not stalled");
    }
    // The leader applies this only after the stall.
    cluster[1].http().write("last", &content).await?;
    eventually("the stall to end", async || leader.query("last").await?.ok()).await?;
    assert_eq!(elections(&cluster).await?, before);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_publishes_on_a_throttled_link_cause_no_election() -> Result<()> {
    let (cluster, _links, _) = throttled().await?;
    let (before, content) = (elections(&cluster).await?, noise(10));
    for node in &cluster.nodes {
        node.http().write(&node.name, &content).await?;
        for reader in &cluster.nodes {
            reader.dumps(&node.name, Some(&content)).await?;
        }
    }
    assert_eq!(elections(&cluster).await?, before);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_logins_causes_no_election() -> Result<()> {
    let cluster = started_with_auth(3, BEHIND_A_PROXY).await?;
    let (before, leader) = (elections(&cluster).await?, cluster[cluster.leader().await?].http());
    let log_in = async |count: u32| {
        let login = leader.request("POST", "/nacos/v1/auth/login");
        let login = login.header("x-forwarded-for", format!("10.0.{}.{}", count / 250, count % 250));
        let login = login.form(&[("username", format!("user-{count}")), ("password", count.to_string())]);
        Reply::to(login).await.map(|reply| reply.status)
    };
    let statuses: Vec<_> = stream::iter(0..1000).map(log_in).buffer_unordered(200).try_collect().await?;
    assert!(statuses.contains(&403) && !statuses.contains(&200), "{statuses:?}");
    assert_eq!(elections(&cluster).await?, before);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_serves_reads_while_it_forwards_a_large_publish() -> Result<()> {
    let (cluster, _links, mut passed) = throttled().await?;
    let ([_, follower, _], content) = (cluster.roles().await?, noise(10));
    let http = cluster[follower].http();
    let read = async {
        passed.wait_for(|bytes| *bytes > 1 << 20).await?;
        assert_eq!(http.read("other").await?, None);
        assert!(*passed.borrow() < content.len(), "the read has waited for the publish");
        anyhow::Ok(())
    };
    tokio::try_join!(http.write("large", &content), read).map(drop)
}

/// Returns a cluster whose peer ports are throttled for as long as the returned tasks live, and a count of
/// the bytes that have passed.
async fn throttled() -> Result<(Cluster, JoinSet<Result<()>>, watch::Receiver<usize>)> {
    let passed = watch::Sender::new(0);
    let (mut cluster, mut links) = (Cluster::new(BINARY, 3, &[])?, JoinSet::new());
    for host in 1..=3 {
        let (listed, hidden) = (cluster.subnet.peer(host), cluster.subnet.peer(host + 10));
        cluster[usize::from(host) - 1].flags.push(format!("--peer-listen={hidden}"));
        links.spawn(throttle(TcpListener::bind(listed).await?, hidden, passed.clone()));
    }
    cluster.start().await?;
    Ok((cluster, links, passed.subscribe()))
}

/// Passes connections on to `target`. Together they get 4 MiB a second in each direction.
async fn throttle(listener: TcpListener, target: SocketAddr, passed: watch::Sender<usize>) -> Result<()> {
    let [inbound, outbound] = [(); 2].map(|()| {
        let mut slots = interval(Duration::from_millis(4));
        slots.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Arc::new(Link { slots: slots.into(), passed: passed.clone() })
    });
    let mut connections = JoinSet::new();
    loop {
        let ((mut caller, _), inbound, outbound) =
            (listener.accept().await?, inbound.clone(), outbound.clone());
        connections.spawn(async move {
            let mut node = TcpStream::connect(target).await?;
            let ((from_caller, to_caller), (from_node, to_node)) = (caller.split(), node.split());
            tokio::select! {
                ended = inbound.copy(from_caller, to_node) => ended,
                ended = outbound.copy(from_node, to_caller) => ended,
            }
        });
    }
}

/// One direction of a node's network.
struct Link {
    slots: Mutex<Interval>,
    passed: watch::Sender<usize>,
}

impl Link {
    async fn copy(&self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Result<()> {
        let mut slot = vec![0; 16 << 10];
        while let bytes @ 1.. = from.read(&mut slot).await? {
            self.slots.lock().await.tick().await;
            to.write_all(&slot[..bytes]).await?;
            self.passed.send_modify(|passed| *passed += bytes);
        }
        Ok(())
    }
}
