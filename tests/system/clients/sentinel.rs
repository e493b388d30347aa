//! Sentinel's Nacos data source.

use anyhow::Result;
use serde_json::json;

use super::{addresses, clients, cluster_with_user, hears, same};

/// They let so many calls a second through to `orders`.
pub fn rules(count: u32) -> String {
    json!([{"resource": "orders", "limitApp": "default", "grade": 1, "count": count}]).to_string()
}

#[tokio::test]
async fn a_changed_rule_blocks_calls_and_lets_them_through_again() -> Result<()> {
    let cluster = cluster_with_user(&[]).await?;
    for client in clients(&["sentinel"]) {
        let mut application = client.start(&addresses(&cluster), json!({})).await?;
        application.listen("rules").await?;
        for (count, passes) in [(1000, true), (0, false), (500, true)] {
            cluster[0].http().write("rules", &rules(count)).await?;
            hears(&mut application, &count.to_string()).await?;
            same(application.run(json!({"do": "enter", "resource": "orders"})).await?, passes, &application)?;
        }
    }
    Ok(())
}
