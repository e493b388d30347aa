//! What a node serves without a quorum, in each read mode.

use anyhow::{Result, ensure};
use harness::{Client, Cluster, eventually, md5};
use tonic::Code;

use crate::{kill_all_but_first, seeded};

/// Returns once the first node counts as partitioned, with a client that it has disconnected.
async fn partitioned(mode: &str) -> Result<(Cluster, Client)> {
    let mut cluster = seeded(&["--read-mode", mode]).await?;
    let mut client = cluster[0].client().await?;
    kill_all_but_first(&mut cluster);
    assert_eq!(client.stream.ending().await?.code(), Code::Unavailable);

    let http = cluster[0].http();
    assert_eq!(http.get("/readyz").await?.status, 503);
    assert!(http.cluster().await?["leader"].is_null());
    assert_eq!(http.query("absent").await?.status, 503);
    assert_eq!(http.publish("app", "refused").await?.status, 503);
    Ok((cluster, client))
}

#[tokio::test]
async fn strict_rejects_reads_and_health_checks_until_the_quorum_is_back() -> Result<()> {
    let (mut cluster, disconnected) = partitioned("strict").await?;
    assert_eq!(cluster[0].http().query("app").await?.status, 503);
    assert_eq!(disconnected.health().await?.error_code(), 503);
    assert!(cluster[0].client().await.is_err());

    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn degrade_rejects_reads_at_the_start_of_an_outage() -> Result<()> {
    let mut cluster = seeded(&["--read-mode", "degrade"]).await?;
    kill_all_but_first(&mut cluster);
    assert_eq!(cluster[0].http().query("app").await?.status, 503);
    Ok(())
}

#[tokio::test]
async fn degrade_then_serves_stale_reads_and_never_reverts_a_listener() -> Result<()> {
    let (mut cluster, _) = partitioned("degrade").await?;
    let reply = cluster[0].http().query("app").await?;
    assert!(reply.is_stale() && reply.body == "a=1", "{reply:?}");

    // The node keeps disconnecting its clients at intervals, so an attempt may fail.
    eventually("a client to be served", async || {
        let client = cluster[0].client().await?;
        client.health().await?.ok()?;
        let reply = client.query("app").await?.ok()?;
        assert!(reply.is_stale() && reply.text("content") == "a=1", "{reply:?}");
        assert_eq!(client.query("absent").await?.error_code(), 503);
        assert_eq!(client.listen(&[("app", "")]).await?.ok()?.changed(), ["app"]);
        let maybe_newer = [("app", md5("a=2")), ("absent", md5("b=1"))];
        assert!(client.listen(&maybe_newer).await?.ok()?.changed().is_empty());
        Ok(())
    })
    .await?;
    assert!(cluster[0].http().metric("stale_answers_total").await? >= 4.0);

    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn local_marks_each_read_stale_and_needs_a_quorum_to_report_absence() -> Result<()> {
    let cluster = seeded(&["--read-mode", "local"]).await?;
    assert!(cluster[0].http().query("app").await?.is_stale());
    assert_eq!(cluster[0].http().query("absent").await?.status, 404);

    let (cluster, _) = partitioned("local").await?;
    let reply = cluster[0].http().query("app").await?;
    ensure!(reply.is_stale() && reply.body == "a=1", "{reply:?}");
    Ok(())
}
