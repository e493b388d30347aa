//! A node that has lost its data replaces its old self as a new member, where that is safe.

use anyhow::{Result, ensure};
use harness::{Cluster, Failpoint, Node, eventually};
use serde_json::Value;

use crate::{BINARY, NO_QUORUM, SHORT_LOG, exceed_log_retention, seeded};

/// Waits until the node knows three members that all vote, and returns their ids.
async fn voters(node: &Node) -> Result<Vec<Value>> {
    eventually("three voters", async || {
        let members: Vec<Value> = serde_json::from_value(node.http().cluster().await?["members"].take())?;
        ensure!(members.len() == 3 && members.iter().all(|member| member["voter"] == true), "{members:?}");
        Ok(members.iter().map(|member| member["id"].clone()).collect())
    })
    .await
}

async fn cluster_id(node: &Node) -> Result<Value> {
    Ok(node.http().cluster().await?["id"].take())
}

#[tokio::test]
async fn each_node_in_turn_is_wiped_and_replaces_only_itself() -> Result<()> {
    let mut cluster = seeded(SHORT_LOG).await?;
    exceed_log_retention(&cluster[0]).await?;
    let id = cluster_id(&cluster[0]).await?;
    for wiped in 0..3 {
        let before = voters(&cluster[wiped]).await?;
        cluster[wiped].wipe()?;
        cluster[wiped].start()?;
        let http = cluster[wiped].http();
        // Until the node has the config, a read must fail, and never return "not found".
        let first_answer = eventually("an answer", async || http.read("app").await).await?;
        assert_eq!(first_answer.as_deref(), Some("a=1"));

        cluster[wiped].ready().await?;
        let after = voters(&cluster[wiped]).await?;
        assert_eq!([0, 1, 2].map(|node| before[node] != after[node]), [0, 1, 2].map(|node| node == wiped));
        assert_eq!(cluster_id(&cluster[wiped]).await?, id);
        // Once this write is on all nodes, so is the new membership.
        let content = wiped.to_string();
        http.write("round", &content).await?;
        for node in &cluster.nodes {
            node.dumps("round", Some(&content)).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn two_wiped_nodes_of_three_wait_and_do_not_bootstrap() -> Result<()> {
    let mut cluster = seeded(&["--read-mode=degrade"]).await?;
    let id = cluster_id(&cluster[2]).await?;
    cluster[0].wipe()?;
    cluster[1].wipe()?;
    cluster[0].start()?;
    cluster[1].start()?;
    cluster[2].unready(&[NO_QUORUM]).await?;
    for node in &cluster.nodes {
        let (write, ready) = (node.http().publish("app", "a=2").await?, node.http().get("/readyz").await?);
        assert_eq!((write.status, ready.status), (503, 503));
        assert_ne!(node.http().query("app").await?.status, 404);
        assert!([&id, &Value::Null].contains(&&cluster_id(node).await?));
    }
    assert_eq!(cluster[2].http().query("app").await?.ok()?, "a=1");
    Ok(())
}

#[tokio::test]
async fn a_second_node_with_a_members_name_evicts_no_member() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let before = voters(&cluster[0]).await?;
    // The second node is most easily mistaken for the member while that is down.
    cluster[2].kill();
    let mut elsewhere = Cluster::new(BINARY, 3, &[])?;
    let duplicate = &mut elsewhere[2];
    let duplicate_address = format!("{}:{}", duplicate.listen.ip(), duplicate.listen.port() - 1000);
    duplicate.peers = cluster[2].peers.replace(&cluster.subnet.peer(3).to_string(), &duplicate_address);
    duplicate.start()?;
    duplicate.unready(&[NO_QUORUM]).await?;

    assert_eq!(duplicate.http().get("/readyz").await?.status, 503);
    cluster.start().await?;
    assert_eq!(voters(&cluster[2]).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_listed_node_at_another_address_does_not_replace_a_member_that_is_down() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let before = voters(&cluster[0]).await?;
    let mut elsewhere = Cluster::new(BINARY, 3, &[])?;
    let peers =
        cluster[2].peers.replace(&cluster.subnet.peer(3).to_string(), &elsewhere.subnet.peer(3).to_string());
    elsewhere[2].peers.clone_from(&peers);
    cluster.nodes.iter_mut().for_each(Node::kill);
    elsewhere[2].start()?;
    for node in &mut cluster.nodes[..2] {
        node.peers.clone_from(&peers);
        node.arm(Failpoint::ReplacementRefused)?;
        node.start()?;
    }

    let refused = |node: usize| cluster[node].has_reached(Failpoint::ReplacementRefused);
    eventually("a refusal", async || {
        ensure!(refused(0)? || refused(1)?);
        Ok(())
    })
    .await?;
    assert!((cluster[0].log_text()? + &cluster[1].log_text()?).contains("a second n3 answers"));
    assert_eq!(voters(&cluster[0]).await?, before);
    assert_eq!(elsewhere[2].http().get("/readyz").await?.status, 503);
    Ok(())
}

#[tokio::test]
async fn a_node_that_has_moved_is_rebuilt_at_its_new_address() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster.place([7, 8, 9]);
    cluster.start().await?;
    let moved = [7, 8, 9].map(|host| Value::from(cluster.subnet.peer(host).to_string()));
    for node in &cluster.nodes {
        eventually("the moves to be recorded", async || {
            let members = node.http().cluster().await?["members"].take();
            ensure!([0, 1, 2].map(|member| members[member]["address"].clone()) == moved, "{members}");
            Ok(())
        })
        .await?;
    }

    let leader = cluster.leader().await?;
    cluster[leader].wipe()?;
    cluster.start().await?;
    assert_eq!(cluster[leader].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}
