//! Sentinel's Nacos data source.

use anyhow::Result;
use serde_json::json;

use super::{addresses, clients, cluster_with_user, ensure_eq, wait_for_content};

/// Returns flow rules that allow `count` calls a second to `orders`.
pub fn rules(count: u32) -> String {
    json!([{"resource": "orders", "limitApp": "default", "grade": 1, "count": count}]).to_string()
}

#[tokio::test]
async fn rule_changes_block_and_unblock_calls() -> Result<()> {
    let cluster = cluster_with_user(&[]).await?;
    for client in clients(&["sentinel"]) {
        let mut application = client.start(&addresses(&cluster), json!({})).await?;
        application.listen("rules").await?;
        for (count, passes) in [(1000, true), (0, false), (500, true)] {
            cluster[0].http().write("rules", &rules(count)).await?;
            wait_for_content(&mut application, &count.to_string()).await?;
            ensure_eq(
                application.run(json!({"do": "enter", "resource": "orders"})).await?,
                passes,
                &application,
            )?;
        }
    }
    Ok(())
}
