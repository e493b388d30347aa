//! Connections that close, go idle or stall.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use harness::{Http, md5};

use crate::started;

async fn wait_for_counts(http: &Http, connections: f64, listens: f64) -> Result<()> {
    http.wait_for_metric("connections", |count| count == connections).await?;
    http.wait_for_metric("listens", |count| count == listens).await
}

#[tokio::test]
async fn closing_a_stream_or_a_connection_removes_its_listens() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (first, second) = (cluster[0].client().await?, cluster[0].client().await?);
    first.listen(&[("a", ""), ("b", "")]).await?.ok()?;
    second.listen(&[("a", "")]).await?.ok()?;
    wait_for_counts(&cluster[0].http(), 2.0, 3.0).await?;

    drop(first.stream);
    wait_for_counts(&cluster[0].http(), 1.0, 1.0).await?;
    assert_eq!(first.connection.health().await?.error_code(), 301);
    drop(second);
    wait_for_counts(&cluster[0].http(), 0.0, 0.0).await
}

#[tokio::test]
async fn an_idle_connection_is_probed_and_closed_unless_it_answers() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (mut alive, mut unresponsive) = (cluster[0].client().await?, cluster[0].client().await?);
    alive.listen(&[("app", "")]).await?.ok()?;
    unresponsive.listen(&[("app", "")]).await?.ok()?;

    let probe = alive.stream.expect("ClientDetectionRequest").await?;
    alive.ack(&probe)?;
    unresponsive.stream.ending().await?;
    wait_for_counts(&cluster[0].http(), 1.0, 1.0).await?;
    cluster[0].http().write("app", "a=1").await?;
    assert_eq!(alive.next_notification().await?, "app");
    Ok(())
}

#[tokio::test]
async fn a_client_that_reads_no_pushes_blocks_no_other_client() -> Result<()> {
    // Enough notifications, with long enough names, to fill the stalled client's HTTP/2 window.
    const KEYS: usize = 2000;
    const ROUNDS: usize = 5;
    let cluster = started(1, &[]).await?;
    let (stalled, mut prompt) = (cluster[0].client().await?, cluster[0].client().await?);
    let listens: Vec<_> = (0..KEYS).map(|key| (format!("{key:0>250}"), "")).collect();
    stalled.listen(&listens).await?.ok()?;
    prompt.listen(&[("app", "")]).await?.ok()?;

    for round in 0..ROUNDS {
        let content = round.to_string();
        let writes = listens.iter().map(async |(data_id, _)| prompt.publish(data_id, &content).await?.ok());
        stream::iter(writes).buffer_unordered(64).try_collect::<Vec<_>>().await?;
        prompt.publish("app", &content).await?.ok()?;
        assert_eq!(prompt.next_notification().await?, "app");
        prompt.listen(&[("app", md5(&content))]).await?.ok()?;
    }
    let pushes = cluster[0].http().metric("pushes_total").await?;
    assert!(
        pushes < (KEYS * ROUNDS) as f64,
        "{pushes} pushes: the stalled client's notifications did not merge"
    );
    Ok(())
}
