//! One wrong clock does not expire history, and shows in the status and the metrics.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use harness::{Cluster, Node, eventually};
use serde_json::json;

use crate::BINARY;
use crate::access::ADMIN_PASSWORD;
use crate::call::{call, column};
use crate::cli::cli;

const DAY_SECONDS: f64 = 86_400.0;

/// Shifts the node's wall clock by `days` from its next start on, with Debian's libfaketime.
pub fn set_clock(node: &mut Node, days: i32) {
    let library = "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1";
    let offset = format!("FAKETIME={days:+}d");
    let command = ["env", library, &offset, "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1", BINARY];
    node.command = command.map(Into::into).into();
}

async fn write_twelve_versions(node: &Node, data_id: &str) -> Result<()> {
    for count in 0..12 {
        node.http().write(data_id, &count.to_string()).await?;
    }
    Ok(())
}

async fn versions(node: &Node, data_id: &str) -> Result<u64> {
    let page = call(&node.http(), format!("GET /v2/cs/history/list?dataId={data_id}&group=G")).bare().await?;
    page["totalCount"].as_u64().context("there is no count")
}

async fn publish_and_check_date(node: &Node) -> Result<()> {
    // A request timestamp wraps the write in another command, as a login does.
    let mut client = node.client().await?;
    client.connection.stamp = Some(rand::random());
    client.publish("app", "a=1").await?.ok()?;
    let reply = node.http().query("app").await?;
    let written = httpdate::parse_http_date(reply.header("Last-Modified").context("there is no time")?)?;
    ensure!(written > SystemTime::now() - Duration::from_secs(3600), "it is {written:?}");
    Ok(())
}

#[tokio::test]
async fn a_leader_whose_clock_is_ahead_expires_only_what_a_majority_finds_old() -> Result<()> {
    // History that is dated ten days ahead stays unexpired for the majority, but is old by the leader's
    // clock.
    let mut cluster = Cluster::new(BINARY, 3, &["--history-keep=1s"])?;
    cluster.nodes.iter_mut().for_each(|node| set_clock(node, 10));
    cluster[0].flags.clear();
    cluster.start().await?;
    cli(cluster.running(), "cluster transfer n1").says("").await?;
    write_twelve_versions(&cluster[0], "a-young").await?;
    cluster.nodes.iter_mut().for_each(Node::kill);

    cluster[0].flags = cluster[1].flags.clone();
    cluster.nodes.iter_mut().zip([40, 0, 0]).for_each(|(node, days)| set_clock(node, days));
    cluster.start().await?;
    eventually("n1 to lead", async || cli(cluster.running(), "cluster transfer n1").says("").await).await?;
    // Compaction visits the keys in order, so once `b-old` is compacted, `a-young` has been visited.
    write_twelve_versions(&cluster[1], "b-old").await?;
    eventually("a compaction pass", async || {
        ensure!(versions(&cluster[1], "b-old").await? == 10);
        Ok(())
    })
    .await?;
    assert_eq!(versions(&cluster[1], "a-young").await?, 12);

    cli([&cluster[1]], "cluster status").fails("the clock of n1 is off by +345").await?;
    let status = cli([&cluster[0]], "cluster status").json().await?;
    assert_eq!(column(&status["members"], "state"), json!(["clock-skew", "ok", "ok"]));
    for (node, days) in cluster.nodes.iter().zip([40.0, 0.0, 0.0]) {
        let is_right = |seconds: f64| (seconds / DAY_SECONDS).round() == days;
        node.http().wait_for_metric("clock_skew_seconds", is_right).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_write_through_a_node_whose_clock_is_behind_gets_the_majoritys_time() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, 3, &[])?;
    set_clock(&mut cluster[2], -40);
    cluster.start().await?;
    publish_and_check_date(&cluster[2]).await?;
    cluster[2].http().wait_for_metric("clock_skew_seconds", |seconds| seconds < -39.0 * DAY_SECONDS).await
}

#[tokio::test]
async fn a_write_gets_the_later_time_while_no_majority_agrees() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, 3, &[])?;
    cluster.start().await?;
    cluster.nodes.iter_mut().for_each(Node::kill);
    set_clock(&mut cluster[2], -40);
    cluster[1].start()?;
    cluster[2].start()?;
    cluster[2].ready().await?;
    publish_and_check_date(&cluster[2]).await
}

#[tokio::test]
async fn a_node_whose_clock_is_wrong_issues_and_checks_tokens_by_the_majoritys_time() -> Result<()> {
    for days in [-40, 40] {
        let mut cluster = Cluster::new(BINARY, 3, &["--admin-password", ADMIN_PASSWORD])?;
        set_clock(&mut cluster[2], days);
        cluster.start().await?;
        for (issuer, verifier) in [(0, 2), (2, 0)] {
            eventually("a token to pass", async || {
                let token = cluster[issuer].http().logged_in("nacos", ADMIN_PASSWORD).await?.token;
                let mut http = cluster[verifier].http();
                http.token = token;
                http.read("app").await
            })
            .await?;
        }
    }
    Ok(())
}
