//! Each limit is refused with its cause, and costs nothing that was there before.

use anyhow::{Result, ensure};
use harness::{Message, NamingClient, host};
use serde_json::json;

use super::{SERVICE, all_list, started_for_naming};
use crate::call::with;

fn refused(reply: Message, words: &str) -> Result<()> {
    ensure!(reply.error_code() != 0 && reply.text("message").contains(words), "{reply:?}");
    Ok(())
}

#[tokio::test]
async fn services_instances_metadata_and_subscriptions_are_limited() -> Result<()> {
    let flags = ["--max-services", "2", "--max-instances", "3", "--max-listens", "2"];
    let cluster = started_for_naming(1, &flags).await?;
    let client = NamingClient::connect(cluster[0].listen).await?;
    let calls = client.calls();
    for name in [SERVICE, "second"] {
        calls.register(name, 1).await?.ok()?;
        calls.subscribe(name).await?.ok()?;
    }
    refused(calls.register("third", 1).await?, "--max-services")?;
    refused(calls.subscribe("third").await?, "--max-listens")?;
    refused(calls.register_batch(SERVICE, (2..=4).map(host).collect()).await?, "--max-instances")?;
    let with_metadata = |bytes| vec![with(host(1), json!({"metadata": {"methods": "m".repeat(bytes)}}))];
    refused(calls.register_batch(SERVICE, with_metadata(40_000)).await?, "metadata")?;
    for bad in
        [json!({"ip": "a b"}), json!({"port": 65_536}), json!({"weight": -1}), json!({"clusterName": "a/b"})]
    {
        assert_ne!(
            calls.register_batch(SERVICE, vec![with(host(2), bad.clone())]).await?.error_code(),
            0,
            "{bad}"
        );
    }
    all_list(&cluster, &[1]).await?;
    calls.register_batch(SERVICE, with_metadata(30_000)).await?.ok().map(drop)
}
