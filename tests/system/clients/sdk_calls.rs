//! The config calls of each SDK.

use anyhow::{Context, Result};
use harness::{Cluster, SdkProcess, eventually, md5};
use serde_json::json;

use super::{Client, addresses, clients, cluster_with_user, ensure_eq, wait_for_content};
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
        // The Java and Go SDKs limit themselves to five calls a second per config, so each scenario has its
        // own.
        let data_id = |purpose| format!("{}.{purpose}", client.name());
        let scenario = async {
            gets_publishes_listens_and_removes(&cluster, &mut sdk, &data_id("plain")).await?;
            // Restart the SDK, because the Go SDK never sends a listen that is added while it handles a
            // change.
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
    // Version 1 of the Go SDK reports a missing config as an error.
    ensure_eq(sdk.get(data_id).await.unwrap_or_default(), "", sdk)?;
    ensure_eq(sdk.publish(data_id, CONTENT).await?, true, sdk)?;
    ensure_eq(http.read(data_id).await?.as_deref(), Some(CONTENT), sdk)?;
    ensure_eq(sdk.get(data_id).await?, CONTENT, sdk)?;

    sdk.listen(data_id).await?;
    http.write(data_id, "changed").await?;
    wait_for_content(sdk, "changed").await?;
    ensure_eq(sdk.remove(data_id).await?, true, sdk)?;
    ensure_eq(http.read(data_id).await?, None::<String>, sdk)?;
    wait_for_content(sdk, "").await
}

async fn is_served_its_variant(
    cluster: &Cluster,
    client: Client,
    sdk: &mut SdkProcess,
    data_id: &str,
) -> Result<()> {
    let (http, key) = (&cluster[0].http(), format!("public/G/{data_id}"));
    sdk.listen(data_id).await?;
    http.write(data_id, "base").await?;
    wait_for_content(sdk, "base").await?;
    let address = eventually("its listen", async || {
        let listeners = get(http, &format!("/rollout?key={key}")).await?["listeners"].take();
        Ok(serde_json::from_value::<String>(listeners[0]["address"].clone())?)
    });
    let (address, query) = (address.await?, format!("group=G&dataId={data_id}"));

    publish(http, &format!("{query}&betaIps=192.0.2.1"), "for another").await?;
    ensure_eq(sdk.get(data_id).await?, "base", sdk)?;
    publish(http, &format!("{query}&betaIps=192.0.2.1,{address}"), "beta").await?;
    ensure_eq(sdk.next_content().await?, "beta", sdk)?;
    call(http, format!("DELETE /v1/cs/configs?beta=true&{query}")).json().await?;
    ensure_eq(sdk.next_content().await?, "base", sdk)?;

    let has_labels = client.is_at_least("java", &[2, 4]) || client.program == "go-v2";
    let audience = if has_labels { "--label zone=a" } else { "--percent 100" };
    let canary =
        |line: String| cli(cluster.running(), &format!("canary {line}")).with_password(ADMIN_PASSWORD);
    canary(format!("start {key} {audience}")).stdin("canary").says("Started").await?;
    ensure_eq(sdk.next_content().await?, "canary", sdk)?;
    canary(format!("abort {key}")).says("").await?;
    ensure_eq(sdk.next_content().await?, "base", sdk)
}

async fn compares_and_sets(cluster: &Cluster, sdk: &mut SdkProcess, data_id: &str) -> Result<()> {
    cluster[0].http().write(data_id, "1").await?;
    for (expected, content, succeeds) in [("0", "2", false), ("1", "3", true)] {
        let command =
            json!({"do": "compare_and_set", "data_id": data_id, "md5": md5(expected), "content": content});
        ensure_eq(sdk.run(command).await.is_ok_and(|done| done == true), succeeds, sdk)?;
        ensure_eq(
            cluster[1].http().read(data_id).await?.as_deref(),
            Some(if succeeds { content } else { "1" }),
            sdk,
        )?;
    }
    Ok(())
}

async fn watches_by_pattern(cluster: &Cluster, sdk: &mut SdkProcess) -> Result<()> {
    let http = cluster[0].http();
    http.write("route-a", "x").await?;
    sdk.run(json!({"do": "fuzzy_watch", "data_id": "route-*"})).await?;
    ensure_eq(sdk.next_content().await?, "ADD_CONFIG route-a", sdk)?;
    http.write("other", "x").await?;
    http.write("route-b", "x").await?;
    ensure_eq(sdk.next_content().await?, "ADD_CONFIG route-b", sdk)?;
    http.remove("route-a").await?;
    ensure_eq(sdk.next_content().await?, "DELETE_CONFIG route-a", sdk)
}
