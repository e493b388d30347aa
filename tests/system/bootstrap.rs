//! A cluster bootstraps without an operator, and each node takes its identity from its data directory.

use anyhow::{Result, ensure};
use harness::{Cluster, Node, eventually};

use crate::{BINARY, seeded, started};

#[tokio::test]
async fn nodes_may_start_in_any_order_and_none_is_ready_too_soon() -> Result<()> {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut cluster = Cluster::new(BINARY, 3, &[])?;
        for &early in &order[..2] {
            cluster[early].start()?;
            eventually("a probe to fail", async || {
                ensure!(cluster[early].http().peer_errors().await? > 0.0, "none has failed");
                Ok(())
            })
            .await?;
            assert_eq!(cluster[early].http().get("/healthz").await?.status, 200);
            assert_eq!(cluster[early].http().get("/readyz").await?.status, 503);
            assert!(cluster[early].http().cluster().await?["leader"].is_null());
        }
        cluster.start().await?;
        cluster[order[0]].http().write("app", "a=1").await?;
        assert_eq!(cluster[order[2]].http().read("app").await?.as_deref(), Some("a=1"));
    }
    Ok(())
}

#[tokio::test]
async fn swapped_and_new_addresses_change_neither_members_nor_data() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let identities = async |cluster: &Cluster| {
        let status = cluster[0].http().cluster().await?;
        anyhow::Ok([0, 1, 2].map(|member| (status["id"].clone(), status["members"][member]["id"].clone())))
    };
    let before = identities(&cluster).await?;
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster.place([2, 1, 9]);
    cluster.start().await?;
    assert_eq!(identities(&cluster).await?, before);
    assert_eq!(cluster[2].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn a_second_process_on_one_directory_is_refused() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let mut second = Cluster::new(BINARY, 1, &[])?;
    second[0].data_dir = cluster[0].data_dir.clone();
    let message = second[0].start_and_fail().await?;
    assert!(message.contains("another raftconf process is using it"), "{message}");
    cluster[0].http().write("app", "a=1").await
}

#[tokio::test]
async fn a_node_of_another_cluster_is_refused_and_harms_neither() -> Result<()> {
    let (mut ours, mut theirs) = tokio::try_join!(seeded(&[]), started(3, &[]))?;
    theirs[2].http().write("app", "foreign").await?;
    theirs[2].kill();
    ours[2].kill();
    let own_dir = std::mem::replace(&mut ours[2].data_dir, theirs[2].data_dir.clone());
    let message = ours[2].start_and_fail().await?;
    assert!(message.contains("most of --peers belong to cluster"), "{message}");

    ours[2].data_dir = own_dir;
    tokio::try_join!(ours.start(), theirs.start())?;
    assert_eq!(ours[2].http().read("app").await?.as_deref(), Some("a=1"));
    assert_eq!(theirs[2].http().read("app").await?.as_deref(), Some("foreign"));
    Ok(())
}

#[tokio::test]
async fn wrong_settings_fail_the_start_with_their_cause() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let (taken, peers) = (cluster[1].listen, cluster[0].peers.clone());
    let node = &mut cluster[0];
    node.kill();
    let listen = node.listen;
    for (name, peers, listen, cause) in [
        ("n1", "", listen, "list them with --peers"),
        ("n2", &*peers, listen, "it belongs to the node n1"),
        ("n9", &peers, listen, "set --name to one of n1, n2, n3"),
        ("n1", &peers, taken, "free the port, or change --listen"),
    ] {
        (node.name, node.peers, node.listen) = (name.into(), peers.into(), listen);
        let message = node.start_and_fail().await?;
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn a_single_node_that_lists_peers_warns_that_nothing_is_replicated() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, 3, &[])?;
    let peers = std::mem::take(&mut cluster[0].peers);
    cluster[0].start()?;
    cluster[0].ready().await?;
    cluster[0].stop().await?;
    cluster[0].peers = peers;
    cluster[0].start()?;
    cluster[0].runs().await?;
    assert!(cluster[0].log_text()?.contains("nothing is replicated"));
    Ok(())
}
