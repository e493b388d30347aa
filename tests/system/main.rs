//! Tests on real processes. They are one binary, because each binary takes long to link.

mod access;
mod archives;
mod bad_input;
mod call;
mod catch_up;
mod cli;
mod connections;
mod console;
mod content;
mod disk;
mod dump;
mod exchanges;
mod forming;
mod fuzzy_watch;
mod history;
mod http;
mod limits;
mod load;
mod long_poll;
mod migrate;
mod operations;
mod overload;
mod read_modes;
mod rejoin;
mod releases;
mod replication;
mod restarts;
mod routes;
mod sdks;
mod shutdown;
mod tls;
mod traps;
mod variants;

use anyhow::Result;
use harness::{Cluster, Node};

const BINARY: &str = env!("CARGO_BIN_EXE_raftconf");

const SHORT_LOG: &[&str] = &["--log-keep-entries", "10"];

/// Lets a test claim to come from any address.
const BEHIND_A_PROXY: &[&str] = &["--trusted-proxies", "127.0.0.0/8"];

/// With `SOAK=1`, the tests that repeat or scale something run at full size.
fn scaled<T>(usual: T, soak: T) -> T {
    if std::env::var_os("SOAK").is_some() { soak } else { usual }
}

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

/// Makes the log longer than `SHORT_LOG` keeps.
async fn outrun_the_log(node: &Node) -> Result<()> {
    let http = node.http();
    for count in 0..50 {
        http.write("filler", &count.to_string()).await?;
    }
    Ok(())
}

/// Leaves the first of three nodes without a quorum.
fn kill_all_but_first(cluster: &mut Cluster) {
    cluster[1].kill();
    cluster[2].kill();
}
