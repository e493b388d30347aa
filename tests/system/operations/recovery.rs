//! Recovery after a majority is lost for good.

use anyhow::{Result, ensure};
use harness::{Failpoint, Node, eventually};

use super::{add, cli, grow, rejects_all_calls, wait_for_members};
use crate::cli::Cli;
use crate::{SHORT_LOG, force_snapshot, seeded};

fn recover(node: &Node, flags: &str) -> Cli {
    cli([], &format!("cluster recover {flags}--data-dir")).arg(&node.data_dir)
}

#[tokio::test]
async fn a_survivor_bootstraps_a_new_cluster_and_fences_the_old_members() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    recover(&cluster[1], "--accept-loss ").fails("another raftconf process is using it").await?;
    cluster[1].kill();
    cluster[cluster.leader().await?].http().write("lost", "x").await?;
    let old = cluster[0].http().cluster().await?;
    cluster.nodes.iter_mut().for_each(Node::kill);

    let warning = recover(&cluster[1], "").fails("--accept-loss").await?;
    assert!(
        warning.contains("writes that never reached n2 are lost") && warning.contains("shut out: n1, n3."),
        "{warning}"
    );
    recover(&cluster[1], "--accept-loss ").env("RAFTCONF_DRY_RUN", "1").fails("nothing was changed").await?;
    assert_eq!(recover(&cluster[1], "").json().await?["old_cluster"], old["id"]);
    recover(&cluster[1], "--accept-loss ").says("Done").await?;
    cluster[1].start()?;
    cluster[1].ready().await?;
    let (http, new) = (cluster[1].http(), cluster[1].http().cluster().await?);
    assert_eq!((http.read("app").await?.as_deref(), http.read("lost").await?), (Some("a=1"), None));
    assert!(new["id"] != old["id"] && new["revision"].as_u64() > old["revision"].as_u64());
    http.write("app", "a=2").await?;

    // The two old members would be a majority of the old cluster. They stay fenced while the survivor is
    // down.
    for _ in 0..2 {
        for old in [0, 2] {
            assert!(cluster[old].start_and_fail().await?.contains("shut this one out"));
        }
        cluster[1].kill();
    }
    cluster[1].start()?;
    cluster[1].ready().await?;
    for old in [0, 2] {
        cluster[old].wipe()?;
        cluster[old].start()?;
        add(&cluster, old, true).await?;
    }
    wait_for_members(&cluster[0], "n1 n2 n3").await?;
    cluster[1].kill();
    assert_eq!(cluster[cluster.leader().await?].http().read("app").await?.as_deref(), Some("a=2"));
    Ok(())
}

#[tokio::test]
async fn a_survivor_that_was_built_from_a_snapshot_recovers_too_and_an_empty_one_does_not() -> Result<()> {
    let mut cluster = seeded(SHORT_LOG).await?;
    cluster[2].kill();
    force_snapshot(&cluster, 2).await?;
    cluster.start().await?;
    cluster.nodes.iter_mut().for_each(Node::kill);

    cluster[0].wipe()?;
    recover(&cluster[0], "--accept-loss ").fails("no node's data directory").await?;
    cluster[0].start()?;
    cluster[0].runs().await?;
    cluster[0].kill();
    recover(&cluster[0], "--accept-loss ").fails("never held").await?;

    // Recovery is safe to repeat.
    for _ in 0..2 {
        recover(&cluster[2], "--accept-loss ").says("Done").await?;
    }
    cluster[2].start()?;
    cluster[2].ready().await?;
    assert_eq!(cluster[2].http().read("filler").await?.as_deref(), Some("49"));
    cluster[2].http().write("app", "a=2").await
}

#[tokio::test]
async fn empty_nodes_do_not_bootstrap_beside_a_survivor_that_they_do_not_list() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let survivor = grow(&mut cluster, false).await?;
    cluster.nodes.iter_mut().for_each(Node::kill);
    recover(&cluster[survivor], "--accept-loss ").says("Done").await?;
    cluster[survivor].start()?;
    cluster[survivor].ready().await?;
    cluster[0].arm(Failpoint::WaitingToJoin)?;
    for lost in 0..3 {
        cluster[lost].wipe()?;
        cluster[lost].start()?;
    }
    cluster[0].reaches(Failpoint::WaitingToJoin).await?;
    // This read waits for longer than a bootstrap would take.
    assert_eq!(cluster[0].http().query("app").await?.status, 503);
    add(&cluster, 0, true).await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn a_removed_node_cannot_be_recovered_but_gives_a_backup() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cli(cluster.running(), "cluster remove n3").says("Done").await?;
    rejects_all_calls(&cluster[2], "no member").await?;
    cli([&cluster[2]], "cluster status").fails("n3 is no member").await?;
    cli([&cluster[2]], "backup --stale").arg(cluster.dir.path().join("backup")).says("1 config ").await?;
    cluster[2].stop().await?;
    recover(&cluster[2], "--accept-loss ").fails("this node was removed").await.map(drop)
}

#[tokio::test]
async fn recovering_a_node_that_was_removed_while_it_was_down_fences_no_member() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cluster[2].kill();
    cluster[cluster.leader().await?].http().write("app", "a=2").await?;
    cli(cluster.running(), "cluster remove n3").says("Done").await?;
    recover(&cluster[2], "--accept-loss ").says("Done").await?;
    // A removed node that is down counts as no peer error, so the next error is about its new cluster.
    let mut errors_before = Vec::new();
    for member in cluster.running() {
        wait_for_members(member, "n1 n2").await?;
        errors_before.push(member.http().peer_errors().await?);
    }
    cluster[2].start()?;
    for (member, before) in cluster.nodes.iter().zip(errors_before) {
        eventually("a probe of the recovered node", async || {
            ensure!(member.http().peer_errors().await? > before, "{} has counted no error", member.name);
            Ok(())
        })
        .await?;
    }
    cluster[0].kill();
    cluster[0].start()?;
    cluster[0].ready().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=2"));
    for member in &cluster.nodes[..2] {
        assert!(member.log_text()?.contains("belongs to another cluster"));
    }
    Ok(())
}
