//! Long polls, with which 1.x clients listen.

use anyhow::Result;
use futures::future::try_join_all;
use harness::{Cluster, Http, md5};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::call::{Call, TEXT, call, publish};
use crate::{BINARY, kill_all_but_first, seeded, started};

/// In `records`, `,` stands for the byte 2 and `;` for the byte 1.
fn probe(http: &Http, records: &str) -> Call {
    let records = records.replace(',', "\u{2}").replace(';', "\u{1}");
    call(http, "POST /v1/cs/configs/listener").form(&[("Listening-Configs", records)])
}

pub fn poll(http: &Http, records: &str) -> Call {
    probe(http, records).header("Long-Pulling-Timeout", "55000")
}

#[tokio::test]
async fn changed_keys_are_returned_at_once_as_the_client_spelled_them() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, held) = (&cluster[0].http(), md5("a"));
    http.write("app", "a").await?;
    publish(http, "tenant=dev&group=G&dataId=名", "a").await?;
    for key in ["group=G&dataId=gone", "tenant=dev&group=G&dataId=app"] {
        publish(http, key, "a").await?;
        call(http, format!("DELETE /v1/cs/configs?{key}")).done().await?;
    }

    let records = format!("app,G,;app,G,old,public;名,G,,dev;absent,G,;gone,G,{held};app,G,{held},dev;junk");
    let reply = poll(http, &records).reply(200, Some(TEXT)).await?;
    assert_eq!(
        reply.body,
        "app%02G%01app%02G%02public%01%E5%90%8D%02G%02dev%01gone%02G%01app%02G%02dev%01\n"
    );
    assert_eq!(
        [reply.header("cache-control"), reply.header("pragma")],
        ["no-cache,no-store", "no-cache"].map(Some)
    );

    assert_eq!(poll(http, "app%02G%02%01").text().await?, "app%02G%01\n");
    let unchanged = poll(http, &format!("app,G,{held};"));
    assert_eq!(unchanged.header("Long-Pulling-Timeout-No-Hangup", "true").text().await?, "");
    let reply = probe(http, "app,G,;").reply(200, Some(TEXT)).await?;
    let headers = ["probe-modify-response", "probe-modify-response-new"].map(|name| reply.header(name));
    assert_eq!(headers, ["app:G;", "app%02G%01"].map(Some));

    for records in ["", "app,G;", &"app,G,;".repeat(10_001)] {
        poll(http, records).refused(400, 0, "invalid probeModify").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_held_poll_is_answered_by_a_publish_or_a_removal_elsewhere_and_else_ends_empty() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let [leader, follower, other] = cluster.roles().await?;
    let (http, writer) = (&cluster[follower].http(), &cluster[other].http());
    let quiet =
        tokio::spawn(probe(&cluster[leader].http(), "quiet,G,;").header("Long-Pulling-Timeout", "1").text());

    let held = tokio::spawn(poll(http, &format!("other,G,;app,G,{};", md5("a=1"))).text());
    http.wait_for_metric("listens", |listens| listens == 2.0).await?;
    writer.write("app", "a=1").await?;
    writer.write("other", "b=1").await?;
    assert_eq!(held.await??, "other%02G%01\n");

    let held = tokio::spawn(poll(http, &format!("app,G,{},public;", md5("a=1"))).text());
    http.wait_for_metric("listens", |listens| listens == 1.0).await?;
    writer.remove("app").await?;
    assert_eq!(held.await??, "app%02G%02public%01\n");
    assert_eq!(quiet.await??, "");
    Ok(())
}

#[tokio::test]
async fn a_poll_ends_when_its_client_leaves_or_its_node_loses_the_quorum() -> Result<()> {
    let mut cluster = seeded(&["--read-mode", "strict"]).await?;
    let http = &cluster[0].http();
    let abandoned = tokio::spawn(poll(http, "other,G,;").text());
    http.wait_for_metric("polls", |polls| polls == 1.0).await?;
    abandoned.abort();
    http.wait_for_metric("polls", |polls| polls == 0.0).await?;

    let held = tokio::spawn(poll(http, "other,G,;").refused(503, 0, "majority"));
    http.wait_for_metric("polls", |polls| polls == 1.0).await?;
    kill_all_but_first(&mut cluster);
    held.await?
}

#[tokio::test(flavor = "multi_thread")]
async fn five_thousand_held_polls_cost_no_thread_each() -> Result<()> {
    const POLLS: usize = 5000;
    // Threads for blocking disk I/O come and go.
    const THREADS_MORE_MAX: u64 = 32;
    let mut cluster = Cluster::new(BINARY, 3, &[])?;
    cluster[0].command.splice(..0, ["prlimit", "--nofile=1024:"].map(Into::into));
    cluster.start().await?;
    cluster[0].http().write("app", "a=1").await?;
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let (http, threads) = (&cluster[0].http(), cluster[0].threads()?);

    let (records, mut polls) = (format!("app,G,{};", md5("a=1")), Vec::new());
    while polls.len() < POLLS {
        polls.extend((0..100).map(|_| tokio::spawn(poll(http, &records).text())));
        http.wait_for_metric("polls", |held| held == polls.len() as f64).await?;
    }
    assert!(cluster[0].threads()? <= threads + THREADS_MORE_MAX);

    cluster[1].http().write("app", "a=2").await?;
    for answer in try_join_all(polls).await? {
        assert_eq!(answer?, "app%02G%01\n");
    }
    Ok(())
}
