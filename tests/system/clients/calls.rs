//! What an application does with an SDK.

use anyhow::{Context, Result};
use harness::{Cluster, SdkProcess, eventually, md5};
use serde_json::json;

use super::{Client, addresses, clients, cluster_with_user, hears, same};
use crate::access::ADMIN_PASSWORD;
use crate::call::{call, publish};
use crate::cli::cli;
use crate::releases::get;

const CONTENT: &str = "名: 值 +&%\r\n\"\\";

#[tokio::test]
async fn each_sdk_gets_publishes_listens_and_removes_and_is_served_its_variant() -> Result<()> {
    let cluster = cluster_with_user(&[]).await?;
    for client in clients(&["java", "go-v2", "go-v1", "node"]) {
        let start = async || client.start(&addresses(&cluster), json!({"labels": {"zone": "a"}})).await;
        let mut sdk = start().await?;
        // The Java and Go SDKs allow themselves five calls a second on one config.
        let data_id = |purpose| format!("{}.{purpose}", client.name());
        let scenario = async {
            gets_publishes_listens_and_removes(&cluster, &mut sdk, &data_id("plain")).await?;
            // The Go SDK never sends a listen that is added while it handles a change.
            sdk = start().await?;
            is_served_its_variant(&cluster, client, &mut sdk, &data_id("variants")).await?;
            if client.speaks_grpc() {
                compares_and_sets(&cluster, &mut sdk, &data_id("cas")).await?;
            }
            if client.is_at_least("java", &[3]) {
                watches_by_pattern(&cluster, &mut sdk).await?;
            }
            anyhow::Ok(())
        };
        scenario.await.with_context(|| client.name())?;
    }
    Ok(())
}

async fn gets_publishes_listens_and_removes(
    cluster: &Cluster,
    sdk: &mut SdkProcess,
    data_id: &str,
) -> Result<()> {
    let http = cluster[0].http();
    // The first Go SDK reports an absent config as an error.
    same(sdk.get(data_id).await.unwrap_or_default(), "", sdk)?;
    same(sdk.publish(data_id, CONTENT).await?, true, sdk)?;
    same(http.read(data_id).await?.as_deref(), Some(CONTENT), sdk)?;
    same(sdk.get(data_id).await?, CONTENT, sdk)?;

    sdk.listen(data_id).await?;
    http.write(data_id, "changed").await?;
    hears(sdk, "changed").await?;
    same(sdk.remove(data_id).await?, true, sdk)?;
    same(http.read(data_id).await?, None::<String>, sdk)?;
    hears(sdk, "").await
}

async fn is_served_its_variant(
    cluster: &Cluster,
    client: Client,
    sdk: &mut SdkProcess,
    data_id: &str,
) -> Result<()> {
    let (http, key) = (&cluster[0].http(), format!("public/G/{data_id}"));
    sdk.listen(data_id).await?;
    http.write(data_id, "formal").await?;
    hears(sdk, "formal").await?;
    let address = eventually("its listen", async || {
        let listeners = get(http, &format!("/rollout?key={key}")).await?["listeners"].take();
        Ok(serde_json::from_value::<String>(listeners[0]["address"].clone())?)
    });
    let (address, query) = (address.await?, format!("group=G&dataId={data_id}"));

    publish(http, &format!("{query}&betaIps=192.0.2.1"), "for another").await?;
    same(sdk.get(data_id).await?, "formal", sdk)?;
    publish(http, &format!("{query}&betaIps=192.0.2.1,{address}"), "beta").await?;
    same(sdk.next_heard().await?, "beta", sdk)?;
    call(http, format!("DELETE /v1/cs/configs?beta=true&{query}")).json().await?;
    same(sdk.next_heard().await?, "formal", sdk)?;

    let has_labels = client.is_at_least("java", &[2, 4]) || client.program == "go-v2";
    let audience = if has_labels { "--label zone=a" } else { "--percent 100" };
    let canary =
        |line: String| cli(cluster.running(), &format!("canary {line}")).with_password(ADMIN_PASSWORD);
    canary(format!("start {key} {audience}")).stdin("canary").says("Started").await?;
    same(sdk.next_heard().await?, "canary", sdk)?;
    canary(format!("abort {key}")).says("").await?;
    same(sdk.next_heard().await?, "formal", sdk)
}

async fn compares_and_sets(cluster: &Cluster, sdk: &mut SdkProcess, data_id: &str) -> Result<()> {
    cluster[0].http().write(data_id, "1").await?;
    for (held, content, is_done) in [("0", "2", false), ("1", "3", true)] {
        let command =
            json!({"do": "compare_and_set", "data_id": data_id, "md5": md5(held), "content": content});
        same(sdk.run(command).await.is_ok_and(|done| done == true), is_done, sdk)?;
        same(
            cluster[1].http().read(data_id).await?.as_deref(),
            Some(if is_done { content } else { "1" }),
            sdk,
        )?;
    }
    Ok(())
}

async fn watches_by_pattern(cluster: &Cluster, sdk: &mut SdkProcess) -> Result<()> {
    let http = cluster[0].http();
    http.write("route-a", "x").await?;
    sdk.run(json!({"do": "fuzzy_watch", "data_id": "route-*"})).await?;
    same(sdk.next_heard().await?, "ADD_CONFIG route-a", sdk)?;
    http.write("other", "x").await?;
    http.write("route-b", "x").await?;
    same(sdk.next_heard().await?, "ADD_CONFIG route-b", sdk)?;
    http.remove("route-a").await?;
    same(sdk.next_heard().await?, "DELETE_CONFIG route-a", sdk)
}
