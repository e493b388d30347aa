//! How long history is kept.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::eventually;
use serde_json::json;

use crate::call::{call, column};
use crate::started;

#[tokio::test]
async fn old_history_is_dropped_on_all_nodes_but_for_the_last_ten_versions() -> Result<()> {
    let cluster = started(3, &["--history-keep", "1s"]).await?;
    let http = &cluster[0].http();
    for count in 0..15 {
        http.write("app", &count.to_string()).await?;
    }
    http.write("once", "x").await?;
    // This is more history than one compaction batch removes.
    for _ in 0..25 {
        try_join_all((0..50).map(|_| http.write("busy", "x"))).await?;
    }

    for node in &cluster.nodes {
        let get =
            async |rest: &str| call(&node.http(), format!("GET /v2/cs/history{rest}&group=G")).bare().await;
        for (data_id, kept) in [("busy", 10), ("app", 10), ("once", 1)] {
            eventually(data_id, async || {
                let count = get(&format!("/list?dataId={data_id}")).await?["totalCount"].take();
                ensure!(count == kept, "it has {count} entries");
                Ok(())
            })
            .await?;
        }
        let oldest = column(&get("/list?dataId=app").await?, "id")[9].take();
        let detail = get(&format!("/detail?dataId=app&nid={}", oldest.as_str().unwrap())).await?;
        assert_eq!([&detail["originalContent"], &detail["updatedContent"]], ["4", "5"]);
        assert_eq!(get("?dataId=app&nid=1000000").await?, json!(null));
        assert_eq!(node.http().read("app").await?.as_deref(), Some("14"));
    }
    Ok(())
}
