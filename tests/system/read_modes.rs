//! What a node does without a quorum.

use anyhow::{Result, ensure};
use harness::{Client, Cluster, eventually, md5};
use tonic::Code;

use crate::{kill_all_but_first, seeded};

/// Returns once the first node has given up on its quorum, with a client that it then dismissed.
async fn cut_off(mode: &str) -> Result<(Cluster, Client)> {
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
async fn strict_refuses_reads_and_checks_until_the_quorum_is_back() -> Result<()> {
    let (mut cluster, dismissed) = cut_off("strict").await?;
    assert_eq!(cluster[0].http().query("app").await?.status, 503);
    assert_eq!(dismissed.health().await?.error_code(), 503);
    assert!(cluster[0].client().await.is_err());

    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn degrade_first_refuses_rather_than_serve_a_copy() -> Result<()> {
    let mut cluster = seeded(&["--read-mode", "degrade"]).await?;
    kill_all_but_first(&mut cluster);
    assert_eq!(cluster[0].http().query("app").await?.status, 503);
    Ok(())
}

#[tokio::test]
async fn degrade_then_serves_marked_copies_and_takes_no_listener_backwards() -> Result<()> {
    let (mut cluster, _) = cut_off("degrade").await?;
    let reply = cluster[0].http().query("app").await?;
    assert!(reply.is_stale() && reply.body == "a=1", "{reply:?}");

    // The node dismisses its clients again now and then.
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
async fn local_always_marks_its_copy_and_still_needs_a_quorum_for_absence() -> Result<()> {
    let cluster = seeded(&["--read-mode", "local"]).await?;
    assert!(cluster[0].http().query("app").await?.is_stale());
    assert_eq!(cluster[0].http().query("absent").await?.status, 404);

    let (cluster, _) = cut_off("local").await?;
    let reply = cluster[0].http().query("app").await?;
    ensure!(reply.is_stale() && reply.body == "a=1", "{reply:?}");
    Ok(())
}
