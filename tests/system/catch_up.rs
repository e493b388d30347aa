//! A node that was away returns by replay or by snapshot, and its files and listeners follow.

use std::collections::BTreeSet;

use anyhow::Result;
use harness::{Cluster, Http, Signal, md5};

use crate::started;

const SHORT_LOG: &[&str] = &["--log-keep-entries", "10"];

/// What becomes of each config while a node is away.
const STORY: [(&str, Option<&str>, Option<&str>); 4] = [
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

/// Returns the leader and the follower that will be away.
async fn begin_story(cluster: &Cluster) -> Result<(usize, usize)> {
    let [leader, away, _] = cluster.roles().await?;
    for (data_id, before, _) in STORY {
        set(&cluster[leader].http(), data_id, before).await?;
        cluster[away].dumps(data_id, before).await?;
    }
    Ok((leader, away))
}

/// The filler comes first too, so that no append under way can bring the changes.
async fn go_on_with_story(http: &Http, filler: &str, fillers: usize) -> Result<()> {
    let fill = async || {
        for count in 0..fillers {
            http.write(&format!("filler-{count}"), filler).await?;
        }
        anyhow::Ok(())
    };
    fill().await?;
    for (data_id, _, after) in STORY {
        set(http, data_id, after).await?;
    }
    fill().await
}

/// Returns how many snapshots the node has installed.
async fn has_caught_up(cluster: &Cluster, away: usize) -> Result<f64> {
    cluster[away].ready().await?;
    for (data_id, _, after) in STORY {
        cluster[away].dumps(data_id, after).await?;
        assert_eq!(cluster[away].http().read(data_id).await?.as_deref(), after);
    }
    cluster[away].http().metric("snapshots_installed_total").await
}

async fn snapshots_after_downtime(flags: &[&str], filler: &str, fillers: usize) -> Result<f64> {
    let mut cluster = started(3, flags).await?;
    let (leader, away) = begin_story(&cluster).await?;
    cluster[away].kill();
    go_on_with_story(&cluster[leader].http(), filler, fillers).await?;
    cluster[away].start()?;
    let snapshots = has_caught_up(&cluster, away).await?;

    cluster[away].dumps(&format!("filler-{}", fillers - 1), Some(filler)).await?;
    cluster[away].kill();
    cluster[away].start()?;
    has_caught_up(&cluster, away).await?;
    Ok(snapshots)
}

#[tokio::test]
async fn a_short_absence_is_made_up_by_replay() -> Result<()> {
    assert_eq!(snapshots_after_downtime(&[], "x", 50).await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn an_absence_past_the_bound_on_entries_is_made_up_by_snapshot() -> Result<()> {
    assert!(snapshots_after_downtime(SHORT_LOG, "x", 50).await? >= 1.0);
    Ok(())
}

#[tokio::test]
async fn an_absence_past_the_bound_on_bytes_is_made_up_by_a_snapshot_of_many_chunks() -> Result<()> {
    assert!(snapshots_after_downtime(&["--log-keep-mib", "1"], &"x".repeat(400_000), 15).await? >= 1.0);
    Ok(())
}

#[tokio::test]
async fn a_snapshot_notifies_the_listeners_of_what_it_changes_and_no_others() -> Result<()> {
    let mut cluster = started(3, &[SHORT_LOG, &["--read-mode", "local"]].concat()).await?;
    let (leader, away) = begin_story(&cluster).await?;
    cluster[away].kill();
    go_on_with_story(&cluster[leader].http(), "x", 50).await?;

    // The node must have its listeners before it can get the snapshot.
    cluster.running().try_for_each(|node| node.signal(Signal::STOP))?;
    cluster[away].start()?;
    let mut client = harness::eventually("a connection", async || cluster[away].client().await).await?;
    let held = STORY.map(|(data_id, before, _)| (data_id, before.map(md5).unwrap_or_default()));
    assert!(client.listen(&held).await?.ok()?.changed().is_empty());
    cluster.running().try_for_each(|node| node.signal(Signal::CONT))?;

    let mut told = BTreeSet::new();
    while told.len() < 3 {
        told.insert(client.notice().await?);
    }
    assert_eq!(Vec::from_iter(told), ["changed", "created", "removed"]);
    cluster[away].dumps("removed", None).await?;
    assert_eq!(client.listen(&held).await?.changed(), ["changed", "removed", "created"]);
    assert_eq!(client.query("changed").await?.text("content"), "new");
    assert_eq!(client.query("removed").await?.error_code(), 300);
    assert!(cluster[away].http().metric("snapshots_installed_total").await? >= 1.0);
    Ok(())
}
