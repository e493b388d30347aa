//! Measures how long writes are unavailable when the leader stops.

use std::time::Duration;

use anyhow::{Result, ensure};
use harness::{Signal, eventually};
use itertools::{Itertools, chain};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep, timeout};

use crate::cluster::Cluster;
use crate::configs::{self, DEFAULT_BYTES};
use crate::system::System;

/// Writes are sent open-loop, so that one which hangs does not hide when the others succeed again.
const WRITE_INTERVAL: Duration = Duration::from_millis(5);
/// Nacos cannot sustain the usual rate, and the gap would then measure its backlog.
const NACOS_WRITE_INTERVAL: Duration = Duration::from_millis(100);
const LOAD_BEFORE: Duration = Duration::from_millis(500);
const LOAD_AFTER: Duration = Duration::from_secs(6);
/// Nacos needs longer, because its election timeout is 5 s.
const NACOS_LOAD_AFTER: Duration = Duration::from_secs(30);
/// This is the request timeout of the Nacos SDKs.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Failover {
    /// The longest time between two acknowledgements, or from the last one to the end of the load.
    pub gap: Duration,
    pub failed_writes: usize,
}

/// Stops the leader with `signal` while clients write through its followers.
pub async fn stop_leader(cluster: Cluster, signal: Signal) -> Result<Failover> {
    let (period, after) = if cluster.system == System::Nacos {
        (NACOS_WRITE_INTERVAL, NACOS_LOAD_AFTER)
    } else {
        (WRITE_INTERVAL, LOAD_AFTER)
    };
    let [leader, followers @ ..] = cluster.roles().await?;
    let clients = [cluster.client(followers[0]).await?, cluster.client(followers[1]).await?];
    let (began, mut writes, mut period) = (Instant::now(), JoinSet::new(), interval(period));
    let writing = async {
        for (key, client) in
            clients.into_iter().cycle().enumerate().take_while(|_| began.elapsed() < LOAD_BEFORE + after)
        {
            period.tick().await;
            writes.spawn(async move {
                let (name, content) = (configs::key(key), configs::content(key, 0, DEFAULT_BYTES));
                timeout(TIMEOUT, client.publish(&name, content)).await.ok()?.ok()?;
                Some((key, Instant::now()))
            });
        }
    };
    let ending = async {
        sleep(LOAD_BEFORE).await;
        cluster.process(leader)?.signal(signal)
    };
    tokio::join!(writing, ending).1?;

    let outcomes = writes.join_all().await;
    let reader = cluster.client(followers[0]).await?;
    for &(key, _) in outcomes.iter().flatten() {
        let (name, content) = (configs::key(key), configs::content(key, 0, DEFAULT_BYTES));
        eventually("an acknowledged write", async || reader.expect(&name, &content).await).await?;
    }
    let acknowledged = outcomes.iter().flatten().map(|(_, when)| when).sorted().collect_vec();
    let has_resumed = acknowledged.last().is_some_and(|&&last| last > began + after);
    let system = cluster.system;
    ensure!(
        has_resumed || !system.is_raftconf(),
        "{system} accepted no writes {after:?} after its leader stopped"
    );
    if !has_resumed {
        eprintln!("{system} did not resume within {after:?}, so its write gap is only a lower bound");
    }
    let times = chain!([began], acknowledged.iter().map(|&&when| when), [began + LOAD_BEFORE + after]);
    Ok(Failover {
        gap: times.tuple_windows().map(|(one, next)| next - one).max().unwrap_or_default(),
        failed_writes: outcomes.len() - acknowledged.len(),
    })
}
