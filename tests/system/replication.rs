//! Writes are batched, pipelined and durable, and reads are linearizable.

use anyhow::Result;
use futures::future::try_join_all;
use harness::{Cluster, Signal, eventually, md5};

use crate::{CATCHING_UP, NO_QUORUM, seeded, started};

#[tokio::test]
async fn concurrent_writes_share_syncs_and_are_pipelined() -> Result<()> {
    const WRITERS: usize = 60;
    const WRITES_EACH: usize = 30;
    let cluster = started(3, &[]).await?;
    let clients = try_join_all(cluster.nodes.iter().map(|node| node.client())).await?;
    let writers = (0..WRITERS).map(async |writer| {
        for count in 0..WRITES_EACH {
            clients[writer % 3].publish(&format!("key-{writer}"), &count.to_string()).await?.ok()?;
        }
        anyhow::Ok(())
    });
    try_join_all(writers).await?;

    let (writes, mut appends_behind_another) = ((WRITERS * WRITES_EACH) as f64, 0.0);
    for node in &cluster.nodes {
        let http = node.http();
        http.wait_for_metric("log_entries_total", |entries| entries >= writes).await?;
        let syncs = http.metric("log_syncs_total").await?;
        assert!(0.0 < syncs && syncs < writes, "{} made {syncs} syncs for {writes} writes", node.name);
        appends_behind_another += http.metric("appends_in_flight_count").await?;
        appends_behind_another -= http.metric("appends_in_flight_bucket{le=\"1.0\"}").await?;
    }
    assert!(appends_behind_another > 0.0, "no append was sent before the last was answered");
    Ok(())
}

#[tokio::test]
async fn ten_thousand_reads_straight_after_a_write_elsewhere_are_fresh() -> Result<()> {
    const WORKERS: usize = 10;
    const READS_EACH: usize = 1000;
    let cluster = started(3, &[]).await?;
    let grpc = try_join_all(cluster.nodes.iter().map(|node| node.client())).await?;
    let http: Vec<_> = cluster.nodes.iter().map(|node| node.http()).collect();
    let workers = (0..WORKERS).map(async |worker| {
        let data_id = format!("key-{worker}");
        for count in 0..READS_EACH {
            // All six pairs of nodes in turn, over gRPC and then over HTTP.
            let (writer, content) = (count % 3, count.to_string());
            let reader = (writer + 1 + count / 3 % 2) % 3;
            grpc[writer].publish(&data_id, &content).await?.ok()?;
            let read = match count / 6 % 2 {
                0 => grpc[reader].query(&data_id).await?.ok()?.text("content").to_owned(),
                _ => http[reader].query(&data_id).await?.ok()?,
            };
            assert_eq!(read, content, "written on node {writer}, read on node {reader}");
        }
        anyhow::Ok(())
    });
    try_join_all(workers).await.map(drop)
}

#[tokio::test]
async fn no_write_is_acknowledged_without_a_majority() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let [leader, first, second] = cluster.roles().await?;
    cluster[first].signal(Signal::STOP)?;
    cluster[leader].http().write("app", "a=2").await?;

    cluster[second].signal(Signal::STOP)?;
    let reply = cluster[leader].http().publish("app", "a=3").await?;
    assert!(matches!(reply.status, 503 | 504), "{reply:?}");
    assert_eq!(std::fs::read_to_string(cluster[leader].dump_file("app"))?, "a=2");
    Ok(())
}

#[tokio::test]
async fn acknowledged_writes_survive_a_kill_of_all_nodes() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cluster[1].http().write("other", "b=1").await?;
    cluster[2].http().remove("app").await?;
    cluster.nodes.iter_mut().for_each(|node| node.kill());
    cluster.start().await?;
    for node in &cluster.nodes {
        assert_eq!(node.http().read("other").await?.as_deref(), Some("b=1"));
        assert_eq!(node.http().read("app").await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn a_node_that_gets_no_heartbeats_does_not_depose_the_leader() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, lost, _] = cluster.roles().await?;
    let elections = async |cluster: &Cluster| cluster[leader].http().metric("leader_changes_total").await;
    let before = elections(&cluster).await?;

    // At an address that no peer knows, the node can call its peers but receives no heartbeat.
    let (known, unknown) = (cluster.subnet.peer(lost as u8 + 1), cluster.subnet.peer(9));
    let peers = cluster[lost].peers.clone();
    cluster[lost].kill();
    cluster[lost].peers = peers.replace(&known.to_string(), &unknown.to_string());
    cluster[leader].http().write("app", "a=2").await?;
    cluster[lost].start()?;
    cluster[lost].unready(&[NO_QUORUM, CATCHING_UP]).await?;

    cluster[lost].kill();
    cluster[lost].peers = peers;
    cluster.start().await?;
    assert_eq!(elections(&cluster).await?, before);
    Ok(())
}

#[tokio::test]
async fn followers_distinguish_a_dead_leader_from_a_paused_one() -> Result<()> {
    let mut cluster = seeded(&["--verbosity", "debug"]).await?;
    let is_detected_dead = |cluster: &Cluster, leader: usize| {
        let words = format!("nothing listens where {} was leading", cluster[leader].name);
        cluster.nodes.iter().any(|node| node.log_text().is_ok_and(|log| log.contains(&words)))
    };

    let [paused, follower, _] = cluster.roles().await?;
    cluster[paused].signal(Signal::STOP)?;
    eventually("a new leader", async || cluster[follower].http().write("app", "a=2").await).await?;
    assert!(!is_detected_dead(&cluster, paused));
    cluster[paused].signal(Signal::CONT)?;

    let [killed, follower, _] = cluster.roles().await?;
    cluster[killed].kill();
    eventually("a new leader", async || cluster[follower].http().write("app", "a=3").await).await?;
    assert!(is_detected_dead(&cluster, killed));
    Ok(())
}

#[tokio::test]
async fn survivors_serve_and_push_what_a_node_acknowledged_just_before_it_died() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, first, second] = cluster.roles().await?;
    let mut listeners = [cluster[first].client().await?, cluster[second].client().await?];
    for listener in &listeners {
        listener.listen(&[("app", md5("a=1"))]).await?.ok()?;
    }
    cluster[leader].http().write("app", "a=2").await?;
    cluster[leader].kill();
    cluster.leader().await?;
    for listener in &mut listeners {
        assert_eq!(listener.next_notification().await?, "app");
        assert_eq!(listener.query("app").await?.ok()?.text("content"), "a=2");
    }
    Ok(())
}
