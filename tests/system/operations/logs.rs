//! What a node logs about a change, and that a healthy node logs nothing else.

use anyhow::Result;
use futures::future::try_join_all;
use harness::md5;
use itertools::Itertools;
use serde_json::Value;

use crate::seeded;

#[tokio::test]
async fn one_change_can_be_followed_by_its_revision_on_every_node() -> Result<()> {
    let cluster = seeded(&["--log-format", "json", "--verbosity", "info,raftconf::change=debug"]).await?;
    let mut clients = try_join_all(cluster.nodes.iter().map(|node| node.client())).await?;
    try_join_all(clients.iter().map(async |client| client.listen(&[("app", md5("a=1"))]).await)).await?;
    cluster[1].http().remove("app").await?;
    for (node, client) in cluster.nodes.iter().zip(&mut clients) {
        assert_eq!(client.next_notification().await?, "app");
        node.dumps("app", None).await?;
    }
    // A node writes its dump files one by one, so the next file shows that it has logged the removal.
    cluster[1].http().write("next", "x").await?;

    for node in &cluster.nodes {
        node.dumps("next", Some("x")).await?;
        let expected =
            if node.name == "n2" { "applied dumped published pushing" } else { "applied dumped pushing" };
        let lines: Vec<Value> = node.log_text()?.lines().map(serde_json::from_str).try_collect()?;
        let steps =
            lines.iter().filter(|line| line["revision"] == 2).filter_map(|line| line["message"].as_str());
        assert_eq!(steps.sorted().dedup().join(" "), expected, "on {}", node.name);
    }
    Ok(())
}

#[tokio::test]
async fn a_healthy_cluster_logs_nothing_but_its_audit_entries() -> Result<()> {
    let cluster = seeded(&["--verify-every=1s", "--audit-log=/dev/null"]).await?;
    let (http, mut client) = (cluster[0].http(), cluster[0].client().await?);
    let logs = || cluster.nodes.iter().map(|node| node.log_text().unwrap()).collect_vec();
    http.wait_for_metric("verifications_total", |count| count >= 2.0).await?;
    let (before, verifications) = (logs(), http.metric("verifications_total").await?);

    client.listen(&[("app", md5("a=1"))]).await?.ok()?;
    cluster[1].http().write("app", "a=2").await?;
    client.next_notification().await?;
    drop(client);
    http.wait_for_metric("verifications_total", |count| count > verifications).await?;
    assert_eq!(logs(), before);
    Ok(())
}
