//! A node that is short of space refuses writes, and one with damaged data stops.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Cluster, Node, eventually};

use crate::call::call;
use crate::corruption::Corruption;
use crate::{seeded, started};

/// Disk reserves, in percent of the free space.
pub const LOW: u64 = 150;
const TOO_LOW_TO_FOLLOW: u64 = 400;

pub async fn restart_with_reserve(cluster: &mut Cluster, nodes: &[usize], percent: u64) -> Result<()> {
    let space = rustix::fs::statvfs(cluster.dir.path())?;
    let reserve_mib = (space.f_bavail * space.f_frsize * percent / 100) >> 20;
    for &node in nodes {
        cluster[node].kill();
        cluster[node].flags = vec![format!("--reserve-mib={reserve_mib}")];
    }
    cluster.start().await
}

async fn refuses_writes(node: &Node) -> Result<()> {
    let reply = node.http().publish("other", "b=1").await?;
    ensure!(reply.status == 503 && reply.body.contains("short of disk space"), "{reply:?}");
    Ok(())
}

fn damage_tables(node: &Node) -> Result<()> {
    let files = fs::read_dir(node.data_dir.join("db"))?.flatten().map(|file| file.path());
    let mut tables = files.filter(|path| path.extension().is_some_and(|extension| extension == "sst"));
    tables.try_for_each(|path| Corruption::FlipBit.apply_to(&path))
}

#[tokio::test]
async fn a_node_below_its_reserve_refuses_writes_and_serves_those_of_the_others() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    restart_with_reserve(&mut cluster, &[0], LOW).await?;
    refuses_writes(&cluster[0]).await?;
    eventually("a write", async || cluster[1].http().write("app", "a=2").await).await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=2"));
    assert_eq!(cluster[0].http().read("other").await?, None);
    Ok(())
}

#[tokio::test]
async fn with_most_nodes_below_their_reserve_all_refuse_writes_and_reads_go_on() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    restart_with_reserve(&mut cluster, &[0, 1], LOW).await?;
    for node in &cluster.nodes {
        eventually("a refusal", async || refuses_writes(node).await).await?;
        assert_eq!(node.http().read("app").await?.as_deref(), Some("a=1"));
    }
    Ok(())
}

#[tokio::test]
async fn a_node_whose_only_peer_is_full_serves_its_copy_as_if_it_were_alone() -> Result<()> {
    let mut cluster = seeded(&["--read-mode=degrade"]).await?;
    let [leader, healthy, full] = cluster.roles().await?;
    restart_with_reserve(&mut cluster, &[full], TOO_LOW_TO_FOLLOW).await?;
    cluster[leader].http().write("app", "a=2").await?;
    cluster[healthy].dumps("app", Some("a=2")).await?;
    cluster[leader].kill();

    let reply = eventually("a stale answer", async || {
        let reply = cluster[healthy].http().query("app").await?;
        ensure!(reply.is_stale(), "{reply:?}");
        Ok(reply)
    });
    assert_eq!(reply.await?.body, "a=2");
    Ok(())
}

#[tokio::test]
async fn full_nodes_drop_old_history_and_go_on_serving() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    for count in 0..12 {
        cluster[0].http().write("app", &count.to_string()).await?;
    }
    for node in &cluster.nodes {
        node.dumps("app", Some("11")).await?;
    }
    restart_with_reserve(&mut cluster, &[0, 1, 2], TOO_LOW_TO_FOLLOW).await?;
    for node in &mut cluster.nodes {
        node.kill();
        node.flags.push("--history-keep=1s".into());
    }
    cluster.start().await?;
    let http = cluster[0].http();
    eventually("ten versions", async || {
        let page = call(&http, "GET /v2/cs/history/list?dataId=app&group=G").bare().await?;
        ensure!(page["totalCount"] == 10, "{page}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_full_node_accepts_removals_and_frees_their_space_without_a_restart() -> Result<()> {
    const CONFIGS: usize = 12;
    let mut cluster = started(1, &[]).await?;
    let (http, data_dir) = (cluster[0].http(), cluster[0].data_dir.clone());
    for number in 0..CONFIGS {
        let mut bytes = vec![0; 1 << 19];
        rand::fill(&mut bytes[..]);
        http.write(&number.to_string(), &hex::encode(bytes)).await?;
    }
    restart_with_reserve(&mut cluster, &[0], TOO_LOW_TO_FOLLOW).await?;
    cluster[0].kill();
    cluster[0].flags.push("--history-keep=1s".into());
    cluster.start().await?;

    refuses_writes(&cluster[0]).await?;
    for number in 1..CONFIGS {
        cluster[0].http().remove(&number.to_string()).await?;
    }
    eventually("the space to come back", async || {
        let files = fs::read_dir(data_dir.join("db"))?.chain(fs::read_dir(data_dir.join("wal"))?);
        let sizes = files.flatten().filter_map(|file| Some(file.metadata().ok()?.len()));
        let mib = sizes.sum::<u64>() >> 20;
        ensure!(mib < 3, "the database and the log take {mib} MiB");
        Ok(())
    })
    .await?;
    assert_eq!(cluster[0].http().read("0").await?.map(|content| content.len()), Some(1 << 20));
    // The config's history is gone, but a listener that missed the removal is still notified.
    let reply = cluster[0].client().await?.listen(&[("1", harness::md5("old"))]).await?.ok()?;
    assert_eq!(reply.changed(), ["1"]);
    Ok(())
}

#[tokio::test]
async fn full_nodes_replicate_a_removal() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    restart_with_reserve(&mut cluster, &[0, 1, 2], TOO_LOW_TO_FOLLOW).await?;
    let [_, follower, _] = cluster.roles().await?;
    cluster[follower].http().remove("app").await?;
    for node in &cluster.nodes {
        node.dumps("app", None).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_damaged_log_is_never_served_as_a_prefix_and_the_advice_works() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cluster[0].stop().await?;
    Corruption::FlipBit.apply_to(&cluster[0].data_dir.join("wal/000000000001.wal"))?;
    let message = cluster[0].start_and_fail().await?;
    assert!(message.contains("damaged") && message.contains("move the data directory away"), "{message}");

    cluster[0].wipe()?;
    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn a_node_that_reads_a_damaged_table_stops() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    let content: String = (0..5000).map(|count| harness::md5(&count.to_string())).collect();
    for data_id in ["first", "middle", "last"] {
        cluster[0].http().write(data_id, &content).await?;
        cluster[0].dumps(data_id, Some(&content)).await?;
    }
    // A stop writes the state into tables, and a start empties the cache.
    cluster[0].stop().await?;
    cluster.start().await?;
    damage_tables(&cluster[0])?;

    let node = &mut cluster[0];
    let status = eventually("the node to stop", async || {
        assert!(node.http().read("middle").await.is_err());
        node.ended()?.ok_or(anyhow::anyhow!("it is running"))
    });
    assert_eq!(status.await?.code(), Some(1));
    assert!(node.log_text()?.contains("error: the database is damaged"));
    Ok(())
}
