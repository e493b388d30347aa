//! Tests on real processes. They are one binary, because each binary takes long to link.

mod bad_input;
mod catch_up;
mod connections;
mod content;
mod dump;
mod exchanges;
mod forming;
mod http;
mod read_modes;
mod replication;
mod sdks;
mod shutdown;
mod traps;

use anyhow::Result;
use harness::Cluster;

const BINARY: &str = env!("CARGO_BIN_EXE_raftconf");

async fn started(size: u8, flags: &[&str]) -> Result<Cluster> {
    let mut cluster = Cluster::new(BINARY, size, flags)?;
    cluster.start().await?;
    Ok(cluster)
}

/// Three nodes that all hold `app` = `a=1`.
async fn seeded(flags: &[&str]) -> Result<Cluster> {
    let cluster = started(3, flags).await?;
    cluster[0].http().write("app", "a=1").await?;
    for node in &cluster.nodes {
        node.dumps("app", Some("a=1")).await?;
    }
    Ok(cluster)
}

/// Leaves the first of three nodes without a quorum.
fn kill_all_but_first(cluster: &mut Cluster) {
    cluster[1].kill();
    cluster[2].kill();
}
