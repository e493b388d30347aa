//! Large configs and large stores take bounded memory, and cause no election.

use anyhow::Result;
use futures::future::try_join_all;
use harness::md5;

use crate::{SHORT_LOG, scaled, started, wait_until_snapshot_needed};

/// Text that does not compress, after a first line with `version`.
fn large(version: usize) -> String {
    let noise = (0..30_000).map(|count| md5(&format!("{version} {count}")));
    std::iter::once(format!("{version}\n")).chain(noise).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_listeners_of_large_configs_each_fetch_the_version_that_was_pushed() -> Result<()> {
    const PEAK_MIB_MAX: u64 = 400;
    let (listeners, configs, changes) = scaled((100, 2, 2), (470, 10, 30));
    let cluster = started(3, &[]).await?;
    let leader = &cluster[cluster.leader().await?];
    let elections = leader.http().metric("leader_changes_total").await?;
    let held: Vec<_> = (0..configs).map(|config| (config.to_string(), "")).collect();
    let mut clients = Vec::new();
    for listener in 0..listeners {
        clients.push(cluster[listener % 3].client().await?);
        clients[listener].listen(&held).await?.ok()?;
    }

    for version in 0..changes {
        let (data_id, content) = (&held[version % configs].0, large(version));
        leader.http().write(data_id, &content).await?;
        try_join_all(clients.iter_mut().map(async |client| {
            while client.next_notification().await? != *data_id {}
            assert!(client.query(data_id).await?.ok()?.text("content") == content);
            anyhow::Ok(())
        }))
        .await?;
    }
    assert_eq!(leader.http().metric("leader_changes_total").await?, elections);
    for node in &cluster.nodes {
        assert!(node.peak_mib()? < PEAK_MIB_MAX, "{} took {} MiB", node.name, node.peak_mib()?);
    }
    Ok(())
}

#[tokio::test]
async fn a_snapshot_takes_memory_that_does_not_grow_with_the_store() -> Result<()> {
    const PEAK_MIB_MAX: u64 = 400;
    let configs = scaled(15, 1000);
    let mut cluster = started(3, SHORT_LOG).await?;
    let [leader, away, _] = cluster.roles().await?;
    cluster[away].kill();
    let content = large(0);
    for config in 0..configs {
        cluster[leader].http().write(&config.to_string(), &content).await?;
    }
    wait_until_snapshot_needed(&cluster, away).await?;
    cluster.start().await?;
    cluster[away].dumps("0", Some(&content)).await?;

    assert!(cluster[away].http().metric("snapshots_installed_total").await? >= 1.0);
    for node in &cluster.nodes {
        println!("{} took {} MiB for a store of {configs} MB", node.name, node.peak_mib()?);
        assert!(node.peak_mib()? < PEAK_MIB_MAX);
    }
    Ok(())
}
