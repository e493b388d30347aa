//! A node that was down catches up by log replay or by snapshot, and updates its dump files and listeners.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::{Cluster, Failpoint, Http, Signal, eventually, md5};

use crate::{CATCHING_UP, SHORT_LOG, exceed_log_retention, seeded, started, wait_until_snapshot_needed};

/// The data id of each config, and its content before and after the node's downtime.
const CHANGES: [(&str, Option<&str>, Option<&str>); 4] = [
    ("kept", Some("same"), Some("same")),
    ("changed", Some("old"), Some("new")),
    ("removed", Some("old"), None),
    ("created", None, Some("new")),
];

async fn set(http: &Http, data_id: &str, content: Option<&str>) -> Result<()> {
    match content {
        Some(content) => http.write(data_id, content).await,
        None => http.remove(data_id).await,
    }
}

/// Writes the initial contents. Returns the leader, and the follower that will go down.
async fn write_initial_contents(cluster: &Cluster) -> Result<(usize, usize)> {
    let [leader, away, _] = cluster.roles().await?;
    for (data_id, before, _) in CHANGES {
        set(&cluster[leader].http(), data_id, before).await?;
        cluster[away].dumps(data_id, before).await?;
    }
    Ok((leader, away))
}

/// Writes the final contents. Filler comes before them too, so that no append in flight can carry them.
async fn write_final_contents(http: &Http, filler: &str, fillers: usize) -> Result<()> {
    let fill = async || {
        for count in 0..fillers {
            http.write(&format!("filler-{count}"), filler).await?;
        }
        anyhow::Ok(())
    };
    fill().await?;
    for (data_id, _, after) in CHANGES {
        set(http, data_id, after).await?;
    }
    fill().await
}

/// Checks that the node has the final contents, and returns how many snapshots it has installed.
async fn has_caught_up(cluster: &Cluster, away: usize) -> Result<f64> {
    cluster[away].ready().await?;
    for (data_id, _, after) in CHANGES {
        cluster[away].dumps(data_id, after).await?;
        assert_eq!(cluster[away].http().read(data_id).await?.as_deref(), after);
    }
    cluster[away].http().metric("snapshots_installed_total").await
}

async fn snapshots_after_downtime(flags: &[&str], filler: &str, fillers: usize) -> Result<f64> {
    let mut cluster = started(3, flags).await?;
    let (leader, away) = write_initial_contents(&cluster).await?;
    cluster[away].kill();
    write_final_contents(&cluster[leader].http(), filler, fillers).await?;
    if flags.iter().any(|flag| flag.starts_with("--log-keep")) {
        wait_until_snapshot_needed(&cluster, away).await?;
    }
    cluster[away].start()?;
    let snapshots = has_caught_up(&cluster, away).await?;

    cluster[away].dumps(&format!("filler-{}", fillers - 1), Some(filler)).await?;
    cluster[away].kill();
    cluster[away].start()?;
    has_caught_up(&cluster, away).await?;
    Ok(snapshots)
}

#[tokio::test]
async fn a_node_catches_up_by_log_replay_after_a_short_downtime() -> Result<()> {
    assert_eq!(snapshots_after_downtime(&[], "x", 50).await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn a_node_catches_up_by_snapshot_past_the_entry_limit_of_the_log() -> Result<()> {
    assert!(snapshots_after_downtime(SHORT_LOG, "x", 50).await? >= 1.0);
    Ok(())
}

#[tokio::test]
async fn a_node_catches_up_by_a_snapshot_of_many_chunks_past_the_byte_limit_of_the_log() -> Result<()> {
    let flags = ["--log-keep-mib", "1"];
    assert!(snapshots_after_downtime(&flags, &"x".repeat(400_000), 15).await? >= 1.0);
    Ok(())
}

#[tokio::test]
async fn a_snapshot_notifies_the_listeners_of_what_it_changes_and_no_others() -> Result<()> {
    let cluster = started(3, SHORT_LOG).await?;
    let (leader, away) = write_initial_contents(&cluster).await?;
    let mut client = cluster[away].client().await?;
    let held = CHANGES.map(|(data_id, before, _)| (data_id, before.map(md5).unwrap_or_default()));
    assert!(client.listen(&held).await?.ok()?.changed().is_empty());
    client.listen(&[("last", "")]).await?.ok()?;

    cluster[away].signal(Signal::STOP)?;
    let http = cluster[leader].http();
    cluster[leader].arm(Failpoint::SnapshotNeeded)?;
    eventually("a snapshot to be needed", async || {
        exceed_log_retention(&cluster[leader]).await?;
        ensure!(cluster[leader].has_reached(Failpoint::SnapshotNeeded)?, "the log still has all entries");
        Ok(())
    })
    .await?;
    write_final_contents(&http, "x", 1).await?;
    cluster[away].signal(Signal::CONT)?;
    assert!(has_caught_up(&cluster, away).await? >= 1.0);

    http.write("last", "x").await?;
    let mut notified = BTreeSet::new();
    while notified.len() < 4 {
        notified.insert(client.next_notification().await?);
    }
    assert_eq!(Vec::from_iter(notified), ["changed", "created", "last", "removed"]);
    Ok(())
}

#[tokio::test]
async fn a_node_catches_up_while_more_is_written_during_each_snapshot_than_the_log_keeps() -> Result<()> {
    let mut cluster = started(3, &["--log-keep-entries", "1"]).await?;
    let [leader, away, _] = cluster.roles().await?;
    cluster[away].kill();
    let http = cluster[leader].http();
    for count in 0..20 {
        http.write(&format!("large-{count}"), &"x".repeat(200_000)).await?;
    }
    wait_until_snapshot_needed(&cluster, away).await?;
    cluster[away].start()?;
    let keep_writing = (0..8).map(async |_| -> Result<()> {
        loop {
            http.write("busy", "x").await?;
        }
    });
    let returned = cluster[away].http();
    tokio::select! {
        failed = try_join_all(keep_writing) => failed.map(drop),
        // The node appends entries only once it has left snapshots for normal replication.
        following = returned.wait_for_metric("log_entries_total", |entries| entries > 100.0) => following,
    }
}

#[tokio::test]
async fn a_node_that_knows_it_is_behind_serves_no_stale_read() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, behind, _] = cluster.roles().await?;
    cluster[behind].kill();
    cluster[leader].http().write("app", "a=2").await?;
    // Below its disk reserve the node accepts no entries, so it stays behind.
    cluster[behind].flags = vec![format!("--reserve-mib={}", u32::MAX)];
    cluster[behind].start()?;
    cluster[behind].unready(&[CATCHING_UP]).await?;

    let http = cluster[behind].http();
    for reply in [http.query("app").await?, http.get("/readyz").await?] {
        assert!(reply.status == 503 && reply.body.contains(CATCHING_UP), "{reply:?}");
    }
    assert!(cluster[behind].client().await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_node_purges_its_log_at_start_without_further_writes() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let (leader, away) = write_initial_contents(&cluster).await?;
    cluster[away].kill();
    write_final_contents(&cluster[leader].http(), "filler", 150).await?;
    for node in (0..3).filter(|node| *node != away) {
        cluster[node].dumps("created", Some("new")).await?;
        cluster[node].kill();
        cluster[node].flags = vec!["--log-keep-entries=100".into()];
        cluster[node].arm(Failpoint::LogPurged)?;
        cluster[node].start()?;
        cluster[node].reaches(Failpoint::LogPurged).await?;
    }
    cluster[leader].ready().await?;
    cluster[away].start()?;
    assert!(has_caught_up(&cluster, away).await? >= 1.0);
    Ok(())
}
