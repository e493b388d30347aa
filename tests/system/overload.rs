//! Ten times the writes that a cluster can take are shed, and cost it nothing else.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use harness::{Client, Connection, Http, eventually};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::call::{call, column};
use crate::{scaled, started};

const KEYS: usize = 100;
const CONNECTIONS: usize = 30;
/// Enough for each write to begin on time. With no bound, a slow driver would drown in its own queue.
const WRITERS: usize = 9000;
const PEAK_MIB_MAX: u64 = 1024;

/// `Some(true)` if it is acknowledged, and `Some(false)` if it is refused. Its author is its number.
async fn write(connection: &Connection, number: usize, content: &str) -> Option<bool> {
    let body = format!(
        r#"{{"dataId":"{}","group":"G","additionMap":{{"src_user":"{number}"}},"content":"{content}"}}"#,
        number % KEYS
    );
    match connection.call_with_bytes("ConfigPublishRequest", body.into()).await {
        Ok(reply) => [(0, true), (503, false)]
            .into_iter()
            .find(|(code, _)| reply.error_code() == *code)
            .map(|(_, is_done)| is_done),
        Err(error) => error.to_string().contains("too many bytes").then_some(false),
    }
}

/// Writes a second, from enough writers to keep the cluster busy.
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
async fn the_leader_stays_memory_is_bounded_and_each_answer_is_true() -> Result<()> {
    let [warming, flooding] = scaled([1, 3], [10, 60]).map(Duration::from_secs);
    let content: &str = (0..512).map(|count| harness::md5(&count.to_string())).collect::<String>().leak();
    let cluster = started(3, &[]).await?;
    let clients = try_join_all((0..CONNECTIONS).map(|count| cluster[count % 3].client())).await?;
    let elections = || {
        cluster
            .nodes
            .iter()
            .map(|node| node.log_text().unwrap().matches("the leader is").count())
            .sum::<usize>()
    };
    let (rate, elections_before) = (sustainable_rate(&clients, content, warming).await?, elections());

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
    let outcomes = writers.join_all().await.concat();
    let [done, refused, unknown] = [Some(true), Some(false), None]
        .map(|wanted| outcomes.iter().filter(|(_, outcome)| *outcome == wanted).count());
    let peaks: Vec<_> = cluster.nodes.iter().map(|node| node.peak_mib().unwrap()).collect();
    // Less than ten where the writers lack the processor to keep their pace.
    let multiple = outcomes.len() as f64 / flooding.as_secs_f64() / rate;
    println!(
        "{multiple:.1} times {rate:.0}/s: {done} done, {refused} refused, {unknown} unknown; {peaks:?} MiB"
    );

    assert_eq!(elections(), elections_before);
    assert!(refused > 0 && unknown * 20 < outcomes.len());
    assert!(peaks.iter().all(|peak| *peak < PEAK_MIB_MAX) && done > 0);
    eventually("a write", async || cluster[0].http().write("after", "x").await).await?;
    let stored = eventually("the history", async || numbers_in_history(&cluster[1].http()).await).await?;
    for (number, outcome) in outcomes {
        assert!(
            outcome.is_none_or(|is_done| is_done == stored.contains(&number)),
            "write {number} was answered {outcome:?}"
        );
    }
    Ok(())
}
