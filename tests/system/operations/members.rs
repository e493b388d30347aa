//! Adding, promoting and removing members, and transferring leadership.

use anyhow::Result;
use harness::{Cluster, Failpoint, Node, Reply, eventually, md5};
use serde_json::json;

use super::traffic::Traffic;
use super::{add, cli, grow, rejects_all_calls, wait_for_members};
use crate::call::column;
use crate::{BINARY, NO_QUORUM, SHORT_LOG, exceed_log_retention, seeded, started};

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_grows_from_one_to_three_to_five_and_back_under_load() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, 1, SHORT_LOG)?;
    cluster.place([1]);
    cluster.start().await?;
    let mut traffic = Traffic::start(vec![cluster[0].http()]);
    for _ in 0..4 {
        traffic.wait_for_writes().await?;
        grow(&mut cluster, true).await?;
    }
    wait_for_members(&cluster[4], "n1 n2 n3 n4 n5").await?;
    cli(cluster.running(), "cluster verify").says("All agree").await?;

    for last in (1..5).rev() {
        let name = cluster[last].name.clone();
        cli(cluster.running(), &format!("cluster transfer {name}")).says(&name).await?;
        cli(cluster.running(), &format!("cluster remove {name}")).says("Will hand leadership").await?;
        cluster[last].kill();
        traffic.wait_for_writes().await?;
    }
    wait_for_members(&cluster[0], "n1").await?;
    cli([&cluster[0]], "cluster remove n1").fails("the only voter").await?;
    traffic.end(&cluster[0].http()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_and_a_replacement_fail_no_client_that_tries_one_other_node() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let mut traffic = Traffic::start(cluster.nodes.iter().map(Node::http).collect());
    for node in cluster.roles().await? {
        traffic.wait_for_writes().await?;
        cluster[node].stop().await?;
        cluster.start().await?;
    }
    traffic.wait_for_writes().await?;
    let [dead, ..] = cluster.roles().await?;
    cluster[dead].wipe()?;
    traffic.wait_for_writes().await?;
    cli(&cluster.nodes, &format!("cluster remove {}", cluster[dead].name))
        .says("2 of 2 voters are up")
        .await?;
    let new = grow(&mut cluster, true).await?;
    traffic.end(&cluster[new].http()).await
}

#[tokio::test]
async fn a_learner_serves_fresh_reads_and_pushes_and_is_rebuilt_as_a_learner() -> Result<()> {
    let mut cluster = seeded(SHORT_LOG).await?;
    exceed_log_retention(&cluster[0]).await?;
    let learner = grow(&mut cluster, false).await?;
    for round in ["a=2", "a=3"] {
        let mut client = cluster[learner].client().await?;
        client.listen(&[("app", md5(client.query("app").await?.ok()?.text("content")))]).await?.ok()?;
        cluster[1].http().write("app", round).await?;
        assert_eq!(cluster[learner].http().read("app").await?.as_deref(), Some(round));
        assert_eq!(client.next_notification().await?, "app");
        client.publish("other", round).await?.ok()?;
        cluster[learner].wipe()?;
        cluster.start().await?;
        wait_for_members(&cluster[0], "n1 n2 n3 n4?").await?;
    }
    cli(cluster.running(), "cluster transfer n4").fails("promote it first").await?;

    // The learner does not count towards a quorum.
    cluster[1].kill();
    cluster[2].kill();
    assert!(cluster[learner].http().write("app", "a=4").await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_removed_member_serves_no_one_and_comes_back_only_by_being_added() -> Result<()> {
    let mut cluster = seeded(&["--read-mode", "local"]).await?;
    let mut client = cluster[2].client().await?;
    cli([&cluster[2]], "cluster remove n3").says("Done").await?;
    assert!(client.stream.ending().await?.message().contains("no member"));
    rejects_all_calls(&cluster[2], "no member").await?;

    // The node remembers its removal while no peer is up.
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster[2].start()?;
    rejects_all_calls(&cluster[2], "no member").await?;
    cluster[0].start()?;
    cluster[1].start()?;
    cluster[0].ready().await?;
    add(&cluster, 2, true).await?;
    cluster[2].http().write("app", "a=2").await?;

    // A node that was removed while it was down learns of that, and an empty node does not replace it.
    cluster[2].kill();
    cli(cluster.running(), "cluster remove n3").says("Done").await?;
    wait_for_members(&cluster[0], "n1 n2").await?;
    cluster[2].start()?;
    rejects_all_calls(&cluster[2], "no member").await?;
    cluster[2].wipe()?;
    cluster[2].arm(Failpoint::WaitingToJoin)?;
    cluster[2].start()?;
    cluster[2].reaches(Failpoint::WaitingToJoin).await?;
    cli(cluster.running(), &format!("cluster add {}", cluster.entry(2))).says("Will add n3").await?;
    wait_for_members(&cluster[2], "n1 n2 n3?").await?;
    assert_eq!(cluster[2].http().get("/readyz").await?.status, 503);
    cli(cluster.running(), "cluster promote n3").says("3 of 3 voters are up, and 1 of them may fail").await?;
    cluster[2].ready().await
}

#[tokio::test]
async fn a_name_can_be_added_again_elsewhere_while_the_others_list_its_old_address() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cli(cluster.running(), "cluster remove n3").says("Done").await?;
    cluster[2].wipe()?;
    let (old, new) = (cluster.subnet.peer(3).to_string(), cluster.subnet.peer(9).to_string());
    (cluster[2].peers, cluster[2].listen) = (cluster[2].peers.replace(&old, &new), cluster.subnet.http(9));
    cluster[2].arm(Failpoint::WaitingToJoin)?;
    cluster[2].start()?;
    cluster[2].reaches(Failpoint::WaitingToJoin).await?;
    cli(cluster.running(), &format!("cluster add n3={new} --promote")).says("Done").await?;
    cli(cluster.running(), "cluster transfer n3").says("Done").await?;
    cluster[0].kill();
    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn unsafe_or_invalid_membership_changes_are_rejected_with_the_cause() -> Result<()> {
    let (mut cluster, other) = tokio::try_join!(seeded(&[]), started(3, &[]))?;
    let new = grow(&mut cluster, false).await?;
    cluster[2].kill();
    cluster[new].kill();
    let (foreign, unreachable) = (other.subnet.peer(2), cluster.subnet.peer(9));
    for (line, cause) in [
        ("remove n2".into(), "with n3 down or unfit, removing n2 would endanger the quorum"),
        ("remove n7".into(), "the members are n1, n2, n3, n4"),
        ("promote n4".into(), "n4 cannot vote, as it does not answer"),
        ("transfer n3".into(), "n3 cannot lead, as it does not answer"),
        (format!("add n9={unreachable}"), "does not answer the leader"),
        (format!("add n9={foreign}"), "calls itself \"n2\""),
        (format!("add n2={foreign}"), "belongs to another cluster"),
    ] {
        cluster.leader().await?;
        cli(&cluster.nodes, &format!("cluster {line}")).fails(cause).await?;
    }
    cli(cluster.running(), "cluster remove n3 --dry-run").says("Would remove n3").await?;
    cli(cluster.running(), "cluster remove n3").env("RAFTCONF_DRY_RUN", "1").says("Would remove n3").await?;
    cli(cluster.running(), "cluster promote n1").says("n1 votes already").await?;

    let remove =
        |query: &str| cluster[0].http().request("DELETE", &format!("/api/v1/cluster/members?name=n3{query}"));
    for request in [remove("&dryRun=true"), remove("&dry_run=yes"), remove("").body("dry_run=true")] {
        assert_eq!(Reply::to(request).await?.status, 400);
    }
    wait_for_members(&cluster[0], "n1 n2 n3 n4?").await
}

#[tokio::test]
async fn a_single_node_without_a_peer_port_explains_how_to_add_members() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    cluster[0].http().write("app", "a=1").await?;
    cli(cluster.running(), "cluster add n2=n2:7848").fails("restart it with --peers n1=HOST:7848").await?;
    cluster[0].stop().await?;
    cluster.place([1]);
    cluster.start().await?;
    let new = grow(&mut cluster, true).await?;
    assert_eq!(cluster[new].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn a_wiped_first_node_that_lists_only_itself_is_rebuilt_and_does_not_bootstrap() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, 1, &[])?;
    cluster.place([1]);
    cluster.start().await?;
    cluster[0].http().write("app", "a=1").await?;
    for _ in 0..2 {
        grow(&mut cluster, true).await?;
    }
    cluster[0].wipe()?;
    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn the_status_shows_each_member_with_or_without_a_quorum() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cli(cluster.running(), "cluster transfer n2").says("").await?;
    let _clients = (cluster[0].client().await?, cluster[0].client().await?);
    eventually("all to be well", async || cli(&cluster.nodes, "cluster status").says("leader").await).await?;
    cluster[2].kill();
    assert_eq!(cluster.leader().await?, 1);
    cli(cluster.running(), "cluster status").fails("n3 is down").await?;
    let status = cli(cluster.nodes.iter().rev(), "cluster status").json().await?;
    let of = |field| column(&status["members"], field);
    assert_eq!((of("role"), of("state")), (json!(["voter", "leader", "voter"]), json!(["ok", "ok", "down"])));
    assert_eq!((of("revision"), of("connections")), (json!([1, 1, null]), json!([2, 0, null])));
    assert_eq!((&of("release")[0], of("lag")[1].is_u64()), (&json!(env!("CARGO_PKG_VERSION")), true));

    cluster[1].kill();
    cluster[0].unready(&[NO_QUORUM]).await?;
    let table = cli(&cluster.nodes, "cluster status").fails("n1 is not in touch with a quorum").await?;
    assert!(
        table.lines().any(|line| line.split_whitespace().take(4).eq(["n1", "voter", "no-quorum", "1"])),
        "{table}"
    );
    cli(&cluster.nodes, "cluster remove n3").fails("not in touch with a majority").await?;
    Ok(())
}
