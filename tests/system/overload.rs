//! At ten times its capacity, a cluster sheds the excess writes and is otherwise unaffected.

use std::collections::HashSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::{Client, Cluster, Connection, Http, eventually};
use itertools::Itertools;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::call::{call, column};
use crate::{scaled, started};

const KEYS: usize = 100;
const CONNECTIONS: usize = 30;
/// Enough writers for each write to begin on time. Without a bound, a slow test process would queue writes
/// without limit.
const WRITERS: usize = 9000;
const PEAK_MIB_MAX: u64 = 1024;

const UNAVAILABLE: u64 = 503;
/// A node that falls behind ends its clients' streams, and these clients open no new one.
const NOT_SET_UP: u64 = 301;

#[derive(Debug, PartialEq, Eq, Hash)]
enum Outcome {
    Done,
    Refused(u64),
    Unknown(String),
}

/// Publishes with `number` as the author, so that the history shows which writes took effect.
async fn write(connection: &Connection, number: usize, content: &str) -> Outcome {
    let body = format!(
        r#"{{"dataId":"{}","group":"G","additionMap":{{"src_user":"{number}"}},"content":"{content}"}}"#,
        number % KEYS
    );
    match connection
        .call_with_bytes("ConfigPublishRequest", body.into())
        .await
        .map(|reply| reply.error_code())
    {
        Ok(0) => Outcome::Done,
        Ok(code @ (UNAVAILABLE | NOT_SET_UP)) => Outcome::Refused(code),
        Err(error) if error.to_string().contains("no memory to spare") => Outcome::Refused(UNAVAILABLE),
        other => Outcome::Unknown(format!("{:?}", other.map_err(|error| error.to_string()))),
    }
}

/// Pins the nodes to one core. If they shared all cores with the writers, the writers would slow down too,
/// and offer far less than ten times the capacity.
fn confine_to_one_core(cluster: &Cluster) -> Result<()> {
    for node in &cluster.nodes {
        let done =
            Command::new("taskset").args(["--all-tasks", "--pid", "1", &node.pid()?.to_string()]).output()?;
        ensure!(done.status.success(), "{done:?}");
    }
    Ok(())
}

/// Measures the writes per second, with enough writers to keep the cluster busy.
async fn sustainable_rate(clients: &[Client], content: &str, span: Duration) -> Result<f64> {
    let began = Instant::now();
    let writers = (0..64).map(async |writer| {
        let mut done = 0;
        while began.elapsed() < span {
            clients[writer % CONNECTIONS].publish(&format!("warm-{writer}"), content).await?.ok()?;
            done += 1;
        }
        anyhow::Ok(done)
    });
    Ok(f64::from(try_join_all(writers).await?.iter().sum::<u32>()) / began.elapsed().as_secs_f64())
}

async fn numbers_in_history(http: &Http) -> Result<HashSet<usize>> {
    let mut numbers = HashSet::new();
    for key in 0..KEYS {
        for page in 1.. {
            let line = format!("GET /v2/cs/history/list?group=G&dataId={key}&pageSize=500&pageNo={page}");
            let authors: Vec<String> =
                serde_json::from_value(column(&call(http, line).bare().await?, "srcUser"))?;
            numbers.extend(authors.iter().map(|author| author.parse::<usize>().unwrap()));
            if authors.len() < 500 {
                break;
            }
        }
    }
    Ok(numbers)
}

#[tokio::test(flavor = "multi_thread")]
async fn under_overload_the_leader_stays_memory_is_bounded_and_no_response_is_wrong() -> Result<()> {
    let [warming, flooding] = scaled([1, 3], [10, 60]).map(Duration::from_secs);
    let content: &str =
        (0..scaled(512, 1024)).map(|count| harness::md5(&count.to_string())).collect::<String>().leak();
    let cluster = started(3, &[]).await?;
    if scaled(false, true) {
        confine_to_one_core(&cluster)?;
    }
    let clients = try_join_all((0..CONNECTIONS).map(|count| cluster[count % 3].client())).await?;
    let elections = async || {
        let counts = cluster.nodes.iter().map(async |node| node.http().metric("leader_changes_total").await);
        try_join_all(counts).await
    };
    let (rate, elections_before) = (sustainable_rate(&clients, content, warming).await?, elections().await?);

    let (began, numbers) = (Instant::now(), Arc::new(AtomicUsize::new(0)));
    let mut writers = JoinSet::new();
    for writer in 0..WRITERS {
        let (connection, numbers) = (clients[writer % CONNECTIONS].connection.clone(), numbers.clone());
        writers.spawn(async move {
            let mut outcomes = Vec::new();
            loop {
                let number = numbers.fetch_add(1, Ordering::Relaxed);
                let due = Duration::from_secs_f64(number as f64 / (10.0 * rate));
                if due.max(began.elapsed()) > flooding {
                    return outcomes;
                }
                sleep_until(began + due).await;
                outcomes.push((number, write(&connection, number, content).await));
            }
        });
    }
    let outcomes = writers.join_all().await.into_iter().concat();
    let counts = outcomes.iter().map(|(_, outcome)| outcome).counts();
    let peaks: Vec<_> = cluster.nodes.iter().map(|node| node.peak_mib().unwrap()).collect();
    // The multiple is under ten if the writers lack the CPU to keep their pace.
    let multiple = outcomes.len() as f64 / flooding.as_secs_f64() / rate;
    println!("{multiple:.1} times {rate:.0}/s: {counts:?}; {peaks:?} MiB");

    let unknown = outcomes.iter().filter(|(_, outcome)| matches!(outcome, Outcome::Unknown(_))).count();
    assert_eq!(eventually("the metrics", &elections).await?, elections_before);
    assert!(counts.contains_key(&Outcome::Done) && counts.contains_key(&Outcome::Refused(UNAVAILABLE)));
    assert!(unknown * 20 < outcomes.len() && peaks.iter().all(|peak| *peak < PEAK_MIB_MAX));
    eventually("a write", async || cluster[0].http().write("after", "x").await).await?;
    let stored = eventually("the history", async || numbers_in_history(&cluster[1].http()).await).await?;
    for (number, outcome) in outcomes {
        assert!(
            matches!(outcome, Outcome::Unknown(_)) || (outcome == Outcome::Done) == stored.contains(&number),
            "write {number} was answered {outcome:?}"
        );
    }
    Ok(())
}
