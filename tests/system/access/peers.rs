//! Authentication on the peer port.

use std::net::SocketAddr;

use anyhow::Result;
use harness::{Authority, Cluster, flag, with_timeout};
use tonic::transport::Endpoint;
use tonic::{Code, Request, Status};

use crate::{BINARY, SHORT_LOG, force_snapshot, seeded};

const SECRET: &str = "--cluster-secret=0123456789abcdef";

/// Sends an empty request to each peer RPC, and returns the results.
async fn call_all(address: SocketAddr) -> Result<Vec<Result<(), Status>>> {
    let mut outcomes = Vec::new();
    for line in include_str!("../../../proto/peer.proto").split("  rpc ").skip(1) {
        let mut peer =
            tonic::client::Grpc::new(Endpoint::from_shared(format!("http://{address}"))?.connect_lazy());
        let path = format!("/raftconf.peer.Peer/{}", line.split('(').next().unwrap()).parse()?;
        peer.ready().await?;
        let reply = peer.unary::<(), (), _>(Request::new(()), path, tonic_prost::ProstCodec::default());
        outcomes.push(with_timeout("the peer port", reply).await?.map(drop));
    }
    Ok(outcomes)
}

#[tokio::test]
async fn peer_calls_without_the_cluster_secret_are_rejected() -> Result<()> {
    let (open, secured) = (seeded(&[]).await?, seeded(&[SECRET]).await?);
    // A status without a source error came from the node, not from the transport.
    let is_answered = |outcome: &Result<(), Status>| {
        outcome.as_ref().err().is_none_or(|status| {
            std::error::Error::source(status).is_none() && status.code() != Code::Unimplemented
        })
    };
    let outcomes = call_all(open.subnet.peer(1)).await?;
    assert!(outcomes.len() >= 10 && outcomes.iter().all(is_answered), "{outcomes:?}");
    let outcomes = call_all(secured.subnet.peer(1)).await?;
    assert!(!outcomes.iter().any(is_answered), "{outcomes:?}");
    secured[0].http().wait_for_metric("peer_refusals_total", |count| count >= outcomes.len() as f64).await
}

/// Wipes the third node and starts it with `flags`. Checks that it does not join, and that it logs the cause
/// in `words`. The log is the only place where an operator can see the cause.
async fn assert_cannot_join(cluster: &mut Cluster, flags: Vec<String>, words: &str) -> Result<()> {
    cluster[2].wipe()?;
    let valid_flags = std::mem::replace(&mut cluster[2].flags, flags);
    cluster[2].start()?;
    cluster[2].logs(words).await?;
    assert_eq!(cluster[2].http().cluster().await?["id"], serde_json::Value::Null);
    cluster[2].kill();
    cluster[2].flags = valid_flags;
    Ok(())
}

#[tokio::test]
async fn a_node_logs_why_it_cannot_join_without_the_secret_and_gets_a_snapshot_with_it() -> Result<()> {
    let mut cluster = seeded(&[SHORT_LOG, &[SECRET]].concat()).await?;
    assert_cannot_join(&mut cluster, vec![format!("{SECRET}!")], "the same cluster secret").await?;
    assert_cannot_join(&mut cluster, Vec::new(), "does not answer").await?;
    force_snapshot(&cluster, 2).await?;
    cluster.start().await?;
    cluster[2].dumps("filler", Some("49")).await
}

#[tokio::test]
async fn with_peer_tls_a_node_needs_both_a_trusted_certificate_and_the_secret() -> Result<()> {
    let (mut cluster, ours, other) = (Cluster::new(BINARY, 3, &[])?, Authority::new()?, Authority::new()?);
    let flags = |authority: &Authority, node: &harness::Node, secret: &str| {
        let own = authority.certify(&node.name, [node.listen.ip()])?.flags("peer-tls");
        anyhow::Ok([&own[..], &[flag("peer-tls-ca", &ours.file()), secret.into()]].concat())
    };
    for node in &mut cluster.nodes {
        node.flags = flags(&ours, node, SECRET)?;
    }
    cluster.start().await?;
    cluster[1].http().write("app", "a=1").await?;
    for (authority, secret, words) in
        [(&other, SECRET, "fails the handshake"), (&ours, &*format!("{SECRET}!"), "another secret")]
    {
        let flags = flags(authority, &cluster[2], secret)?;
        assert_cannot_join(&mut cluster, flags, words).await?;
    }
    cluster.start().await
}
