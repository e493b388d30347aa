//! A node whose data directory was copied or rolled back does not vote, as it may have lost acknowledged
//! writes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::{Cluster, Node, copy_dir, eventually};
use serde_json::Value;

use crate::call::column;
use crate::cli::cli;
use crate::{BINARY, seeded};

const STRICT: &[&str] = &["--read-mode=strict"];

/// A copy of a stopped node's data directory.
struct SavedDir {
    copy: PathBuf,
    /// Hard links to the files of `db/`, which keep their inodes alive.
    links: PathBuf,
}

impl SavedDir {
    async fn take(cluster: &mut Cluster, node: usize) -> Result<Self> {
        cluster[node].stop().await?;
        let dir = &cluster[node].data_dir;
        let saved = Self { copy: dir.with_extension("copy"), links: dir.with_extension("links") };
        copy_dir(dir, &saved.copy)?;
        fs::create_dir(&saved.links)?;
        for file in fs::read_dir(dir.join("db"))?.flatten() {
            fs::hard_link(file.path(), saved.links.join(file.file_name()))?;
        }
        cluster.start().await?;
        Ok(saved)
    }

    fn put_back_as_a_copy(self, node: &mut Node) -> Result<()> {
        node.wipe()?;
        Ok(fs::rename(self.copy, &node.data_dir)?)
    }

    /// Restores the old content into the same inodes, as rolling back a disk snapshot does.
    fn roll_back(self, node: &mut Node) -> Result<()> {
        for link in fs::read_dir(&self.links)?.flatten() {
            let old = self.copy.join("db").join(link.file_name());
            fs::write(link.path(), fs::read(&old)?)?;
            fs::rename(link.path(), old)?;
        }
        self.put_back_as_a_copy(node)
    }
}

fn move_to_a_new_disk(node: &mut Node) -> Result<()> {
    node.kill();
    let new = node.data_dir.with_extension("new");
    copy_dir(&node.data_dir, &new)?;
    node.data_dir = new;
    Ok(())
}

async fn member_ids(node: &Node) -> Result<Value> {
    Ok(column(&node.http().cluster().await?["members"], "id"))
}

/// Writes, and returns once `observer` has probed `node` again and so knows its new watermark.
async fn write_and_wait_for_probe(cluster: &mut Cluster, node: usize, observer: usize) -> Result<()> {
    eventually("a write", async || cluster[node].http().write("app", "a=2").await).await?;
    cluster[node].stop().await?;
    cluster[observer].http().wait_for_metric("voters_up", |up| up == 2.0).await?;
    cluster.start().await?;
    cluster[observer].http().wait_for_metric("voters_up", |up| up == 3.0).await
}

/// Leaves all three nodes stopped, with the config `last` only on n1 and n3.
async fn write_without_n2(cluster: &mut Cluster) -> Result<()> {
    cluster[1].stop().await?;
    eventually("a write", async || cluster[0].http().write("last", "x").await).await?;
    cluster.nodes.iter_mut().for_each(Node::kill);
    Ok(())
}

/// Checks that n2 and n3 elect no leader. Each read waits for longer than an election takes.
async fn n2_and_n3_elect_no_leader(cluster: &mut Cluster) -> Result<()> {
    for node in [1, 2] {
        cluster[node].start()?;
        cluster[node].runs().await?;
    }
    for _ in 0..2 {
        let reply = cluster[1].http().query("last").await?;
        ensure!(reply.status == 503, "{reply:?}");
    }
    let reply = cluster[2].http().query("app").await?;
    ensure!(reply.status == 503 && reply.body.contains("a copy or was rolled back"), "{reply:?}");
    let status = cli([&cluster[1]], "cluster status").json().await?;
    assert_eq!(column(&status["members"], "state")[2], "copied");
    assert_eq!(cluster[2].http().metric("copied").await?, 1.0);
    Ok(())
}

async fn all_have_the_last_write(cluster: &mut Cluster) -> Result<()> {
    cluster.start().await?;
    for node in &cluster.nodes {
        let last = eventually("an answer", async || node.http().read("last").await).await?;
        assert_eq!(last.as_deref(), Some("x"), "on {}", node.name);
    }
    Ok(())
}

#[tokio::test]
async fn an_older_copy_does_not_vote_while_the_node_with_the_last_write_is_down() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let saved = SavedDir::take(&mut cluster, 2).await?;
    write_without_n2(&mut cluster).await?;
    saved.put_back_as_a_copy(&mut cluster[2])?;
    n2_and_n3_elect_no_leader(&mut cluster).await?;
    // The node still knows after a restart that its directory is a copy.
    cluster[2].kill();
    cluster[2].start()?;
    cluster[2].runs().await?;
    assert_eq!(cluster[2].http().metric("copied").await?, 1.0);
    all_have_the_last_write(&mut cluster).await
}

#[tokio::test]
async fn a_disk_rollback_is_detected_by_the_watermark_that_a_peer_has_seen() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let saved = SavedDir::take(&mut cluster, 2).await?;
    write_and_wait_for_probe(&mut cluster, 2, 1).await?;
    write_without_n2(&mut cluster).await?;
    saved.roll_back(&mut cluster[2])?;
    n2_and_n3_elect_no_leader(&mut cluster).await?;
    all_have_the_last_write(&mut cluster).await
}

#[tokio::test]
async fn if_all_directories_are_copies_the_one_with_the_last_write_leads() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let saved = SavedDir::take(&mut cluster, 2).await?;
    write_without_n2(&mut cluster).await?;
    saved.put_back_as_a_copy(&mut cluster[2])?;
    cluster.nodes[..2].iter_mut().try_for_each(move_to_a_new_disk)?;
    n2_and_n3_elect_no_leader(&mut cluster).await?;
    all_have_the_last_write(&mut cluster).await
}

#[tokio::test]
async fn with_a_quorum_an_older_copy_is_set_aside_and_the_node_is_rebuilt() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let before = member_ids(&cluster[0]).await?;
    let saved = SavedDir::take(&mut cluster, 2).await?;
    write_and_wait_for_probe(&mut cluster, 2, 1).await?;
    saved.put_back_as_a_copy(&mut cluster[2])?;
    cluster.start().await?;
    assert_eq!(cluster[2].http().read("app").await?.as_deref(), Some("a=2"));
    assert_ne!(member_ids(&cluster[2]).await?[2], before[2]);
    assert_eq!(fs::read_to_string(cluster[2].data_dir.join("set-aside-1/dump/public/G/app"))?, "a=1");
    Ok(())
}

#[tokio::test]
async fn all_directories_move_to_new_disks_and_then_count_as_the_originals() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let before = member_ids(&cluster[0]).await?;
    cluster.nodes.iter_mut().try_for_each(move_to_a_new_disk)?;
    cluster.start().await?;
    assert_eq!(member_ids(&cluster[0]).await?, before);
    for node in &cluster.nodes {
        eventually("the copy to be taken into use", async || {
            // These bytes of the watermark hold the identity of its own file, or 0 while the directory is a
            // copy.
            ensure!(fs::read(node.data_dir.join("db/SYNCED"))?[40..48] != [0; 8]);
            Ok(())
        })
        .await?;
    }
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster.nodes[..2].iter_mut().try_for_each(Node::start)?;
    cluster[0].ready().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn a_command_accepts_an_older_copy_when_a_member_is_lost() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let saved = SavedDir::take(&mut cluster, 2).await?;
    write_and_wait_for_probe(&mut cluster, 2, 1).await?;
    write_without_n2(&mut cluster).await?;
    saved.put_back_as_a_copy(&mut cluster[2])?;
    cli([], "cluster accept-copy --data-dir").arg(&cluster[2].data_dir).says("may be lost").await?;
    cluster.nodes[1..].iter_mut().try_for_each(Node::start)?;
    cluster[2].ready().await?;
    assert_eq!(cluster[2].http().read("app").await?.as_deref(), Some("a=2"));
    Ok(())
}

#[tokio::test]
async fn a_directory_from_when_the_node_voted_alone_does_not_lead_by_itself() -> Result<()> {
    for go_back in [SavedDir::put_back_as_a_copy, SavedDir::roll_back] {
        let mut cluster = Cluster::new(BINARY, 1, STRICT)?;
        cluster.place([1]);
        cluster.start().await?;
        let saved = SavedDir::take(&mut cluster, 0).await?;
        let second = cluster.start_another(true)?;
        cluster[second].runs().await?;
        cli([&cluster[0]], &format!("cluster add --promote {}", cluster.entry(second))).says("").await?;
        cluster[0].peers = cluster[second].peers.clone();
        cluster[0].http().write("last", "x").await?;
        // A node probes its peers as it starts, so the second then knows how far the first has synced.
        cluster[second].kill();
        cluster.start().await?;

        cluster[0].kill();
        go_back(saved, &mut cluster[0])?;
        all_have_the_last_write(&mut cluster).await?;
        cli(cluster.running(), "cluster verify").says("All agree").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_copy_finds_the_members_that_have_joined_since_it_was_made() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let (saved, old_peers) = (SavedDir::take(&mut cluster, 2).await?, cluster[2].peers.clone());
    let fourth = cluster.start_another(true)?;
    cluster[fourth].runs().await?;
    cli([&cluster[0]], &format!("cluster add --promote {}", cluster.entry(fourth))).says("").await?;
    cluster[0].http().write("last", "x").await?;

    cluster[2].kill();
    cluster[2].peers = old_peers;
    saved.put_back_as_a_copy(&mut cluster[2])?;
    all_have_the_last_write(&mut cluster).await
}
