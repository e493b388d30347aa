//! On SIGTERM a node transfers leadership and drains its clients.

use std::cell::Cell;

use anyhow::Result;
use tonic::Code;

use crate::seeded;

#[tokio::test]
async fn a_stopping_leader_transfers_leadership_and_no_write_elsewhere_fails() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, first, second] = cluster.roles().await?;
    let mut client = cluster[leader].client().await?;
    let stopped = Cell::new(false);
    let write_on = |follower: usize| {
        let (http, stopped) = (cluster[follower].http(), &stopped);
        async move {
            while !stopped.get() {
                http.write("app", "during").await?;
            }
            http.write("app", "after").await
        }
    };
    let (first, second) = (write_on(first), write_on(second));
    let stop = async {
        cluster[leader].http().wait_for_metric("log_entries_total", |entries| entries > 50.0).await?;
        cluster[leader].stop().await.map(|()| stopped.set(true))
    };
    let (ending, ..) = tokio::try_join!(client.stream.ending(), first, second, stop)?;

    assert!(ending.code() == Code::Unavailable && ending.message().contains("shutting down"), "{ending}");
    let successor = &cluster[cluster.leader().await?];
    assert!(successor.log_text()?.contains("asks this node to take over"));
    assert!(cluster[leader].log_text()?.contains(&format!("transferred leadership to {}", successor.name)));
    Ok(())
}

#[tokio::test]
async fn a_node_without_a_quorum_stops_too() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, first, second] = cluster.roles().await?;
    cluster[first].kill();
    cluster[second].kill();
    cluster[leader].stop().await
}
