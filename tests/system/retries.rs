//! An SDK that has lost a response sends the write again on another connection. The write takes effect once.

use anyhow::Result;
use harness::{Client, Cluster, Http, md5};

use crate::access::{started_with_auth, user};
use crate::{SHORT_LOG, force_snapshot, seeded, started, wait_for_latest_version};

const STAMP: u64 = 1_800_000_000_000;

async fn stamped(cluster: &Cluster, node: usize, stamp: u64) -> Result<Client> {
    let mut client = cluster[node].client().await?;
    client.connection.stamp = Some(stamp);
    Ok(client)
}

async fn content(http: &Http) -> Result<String> {
    Ok(http.read("app").await?.unwrap_or_default())
}

#[tokio::test]
async fn a_retry_takes_effect_once_on_any_node_and_after_a_snapshot_and_a_restart() -> Result<()> {
    let mut cluster = seeded(SHORT_LOG).await?;
    wait_for_latest_version(&cluster).await?;
    let [leader, follower, away] = cluster.roles().await?;
    cluster[away].kill();
    let (first, http) = (stamped(&cluster, follower, STAMP).await?, cluster[leader].http());
    first.publish("app", "A").await?.ok()?;
    first.remove("app").await?.ok()?;
    http.write("app", "B").await?;
    force_snapshot(&cluster, away).await?;
    cluster.start().await?;
    cluster[follower].kill();
    cluster.start().await?;

    for node in 0..3 {
        let retry = stamped(&cluster, node, STAMP).await?;
        retry.publish("app", "A").await?.ok()?;
        retry.remove("app").await?.ok()?;
        assert_eq!(content(&cluster[node].http()).await?, "B");
    }
    Ok(())
}

#[tokio::test]
async fn a_write_that_differs_in_anything_or_shares_the_connection_is_no_retry() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let (http, first) = (cluster[0].http(), stamped(&cluster, 0, STAMP).await?);
    first.publish("app", "A").await?.ok()?;

    let mut other_user = stamped(&cluster, 0, STAMP).await?;
    other_user.connection.token = user(&http, "ann", &[("w", ":*:*")]).await?.token;
    let mut other_host = Client::connect_as(cluster[0].listen, "10.0.0.9", serde_json::json!({})).await?;
    (other_host.connection.token, other_host.connection.stamp) = (http.token.clone(), Some(STAMP));
    let (later, unstamped) = (stamped(&cluster, 0, STAMP + 1).await?, cluster[0].client().await?);
    for (number, client) in [&first, &other_user, &other_host, &later, &unstamped].into_iter().enumerate() {
        http.write("app", "B").await?;
        client.publish("app", "A").await?.ok()?;
        assert_eq!(content(&http).await?, "A", "client {number}");
    }

    let second = stamped(&cluster, 0, STAMP).await?;
    second.publish("app", "C").await?.ok()?;
    second.publish("other", "A").await?.ok()?;
    assert_eq!((&*content(&http).await?, http.read("other").await?.as_deref()), ("C", Some("A")));
    Ok(())
}

#[tokio::test]
async fn a_compare_and_set_that_looks_like_a_retry_reports_an_unknown_outcome() -> Result<()> {
    let cluster = seeded(&[]).await?;
    wait_for_latest_version(&cluster).await?;
    stamped(&cluster, 0, STAMP).await?.compare_and_set("app", &md5("a=1"), "A").await?.ok()?;
    for between in ["B", "a=1"] {
        cluster[0].http().write("app", between).await?;
        let reply = stamped(&cluster, 1, STAMP).await?.compare_and_set("app", &md5("a=1"), "A").await?;
        assert_eq!((&*reply.kind, reply.error_code()), ("ConfigPublishResponse", 500));
        assert!(reply.text("message").contains("may have taken effect"), "{reply:?}");
        assert_eq!(content(&cluster[0].http()).await?, between);
    }
    Ok(())
}

#[tokio::test]
async fn the_first_write_after_a_start_waits_for_the_version_that_recognises_its_retry() -> Result<()> {
    let mut cluster = started(1, &["--max-command-version", "3"]).await?;
    cluster[0].http().write("app", "a=1").await?;
    cluster[0].stop().await?;
    cluster[0].flags.clear();
    cluster.start().await?;

    stamped(&cluster, 0, STAMP).await?.publish("app", "A").await?.ok()?;
    cluster[0].http().write("app", "B").await?;
    stamped(&cluster, 0, STAMP).await?.publish("app", "A").await?.ok()?;
    assert_eq!(content(&cluster[0].http()).await?, "B");
    Ok(())
}
