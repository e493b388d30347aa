//! Betas and tags: each client is served, and notified of, its own variant.

use anyhow::{Result, ensure};
use harness::{Client, Http, Node, eventually, md5};
use serde_json::json;

use crate::call::{TEXT, call, column, publish};
use crate::long_poll::poll;
use crate::{SHORT_LOG, force_snapshot, seeded, started};

const APP: &str = "/v1/cs/configs?dataId=app&group=G";

/// An application that listens to `app`, which holds `a=1`.
async fn listening(node: &Node, address: &str) -> Result<Client> {
    let client = Client::connect_as(node.listen, address, json!({})).await?;
    assert!(client.listen(&[("app", md5("a=1"))]).await?.ok()?.changed().is_empty());
    Ok(client)
}

/// Expects a notification, after which the client fetches `content` and is up to date.
async fn is_notified_of(client: &mut Client, content: &str) -> Result<()> {
    assert_eq!(client.next_notification().await?, "app");
    is_served(client, content).await
}

async fn is_served(client: &Client, content: &str) -> Result<()> {
    assert_eq!(client.query("app").await?.ok()?.text("content"), content);
    assert!(client.listen(&[("app", md5(content))]).await?.ok()?.changed().is_empty());
    Ok(())
}

async fn publish_beta(http: &Http, addresses: &str, content: &str) -> Result<()> {
    call(http, format!("POST {APP}")).header("betaIps", addresses).form(&[("content", content)]).done().await
}

#[tokio::test]
async fn a_beta_is_started_moved_and_stopped_across_a_failover() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, first, second] = cluster.roles().await?;
    let mut early = listening(&cluster[first], "10.0.0.1").await?;
    let mut late = listening(&cluster[second], "10.0.0.2").await?;
    let mut never = listening(&cluster[second], "10.0.0.10").await?;
    never.listen(&[("marker", "")]).await?.ok()?;
    let http = &cluster[first].http();

    publish_beta(http, "10.0.0.1", "beta").await?;
    is_notified_of(&mut early, "beta").await?;
    assert_eq!(early.query("app").await?.body["beta"], true);
    is_served(&late, "a=1").await?;

    cluster[leader].kill();
    cluster.leader().await?;
    publish_beta(http, "10.0.0.1,10.0.0.2", "beta").await?;
    is_notified_of(&mut late, "beta").await?;
    publish_beta(http, "10.0.0.2", "beta").await?;
    is_notified_of(&mut early, "a=1").await?;
    call(http, format!("DELETE {APP}&beta=true")).wrapped(Some("stop beta ok")).await?;
    is_notified_of(&mut late, "a=1").await?;

    http.write("marker", "x").await?;
    assert_eq!(never.next_notification().await?, "marker");
    cluster.start().await?;
    is_served(&listening(&cluster[leader], "10.0.0.2").await?, "a=1").await
}

#[tokio::test]
async fn a_long_poll_and_a_get_pick_the_same_variant() -> Result<()> {
    let cluster = seeded(crate::BEHIND_A_PROXY).await?;
    let (http, writer) = (&cluster[0].http(), &cluster[1].http());
    for (header, value, marks) in
        [("Vipserver-Tag", "蓝", [None, Some("%E8%93%9D")]), ("X-Real-IP", "10.0.0.1", [Some("true"), None])]
    {
        let held = tokio::spawn(poll(http, &format!("app,G,{};", md5("a=1"))).header(header, value).text());
        http.wait_for_metric("polls", |polls| polls == 1.0).await?;
        match header {
            "X-Real-IP" => publish_beta(writer, value, value).await?,
            _ => publish(writer, &format!("dataId=app&group=G&tag={value}"), value).await?,
        }
        assert_eq!(held.await??, "app%02G%01\n");

        let reply = call(http, format!("GET {APP}")).header(header, value).reply(200, Some(TEXT)).await?;
        assert_eq!((&*reply.body, [reply.header("isBeta"), reply.header("Vipserver-Tag")]), (value, marks));
        let settled = poll(http, &format!("app,G,{};", md5(value))).header(header, value);
        assert_eq!(settled.header("Long-Pulling-Timeout-No-Hangup", "true").text().await?, "");
        assert_eq!(http.read("app").await?.as_deref(), Some("a=1"));
    }
    Ok(())
}

#[tokio::test]
async fn a_tag_reaches_the_clients_with_its_label_until_it_is_removed() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    http.write("app", "a=1").await?;
    let mut blue =
        Client::connect_as(cluster[0].listen, "10.0.0.1", json!({"app_Vipserver-Tag": "blue"})).await?;
    is_served(&blue, "a=1").await?;
    // Nacos before 2.5 takes the first name, and later releases take the second.
    for name in ["blue", "tag_blue"] {
        let request =
            json!({"dataId": "app", "group": "G", "content": "tagged", "additionMap": {"tag": "blue"}});
        blue.call("ConfigPublishRequest", request).await?.ok()?;
        is_notified_of(&mut blue, "tagged").await?;
        assert_eq!(call(http, format!("GET {APP}&tag=blue")).text().await?, "tagged");
        call(http, format!("DELETE {APP}&tag={name}")).done().await?;
        is_notified_of(&mut blue, "a=1").await?;
    }
    call(http, format!("GET {APP}&tag=blue")).reply(404, Some(TEXT)).await?;
    let history = call(http, "GET /v2/cs/history/list?dataId=app&group=G").bare().await?;
    assert_eq!(column(&history, "grayName"), json!(["tag_blue", "tag_blue", "tag_blue", "tag_blue", null]));

    for tag in 0..10 {
        publish(http, &format!("dataId=app&group=G&tag={tag}"), "x").await?;
    }
    call(http, "POST /v2/cs/config?dataId=app&group=G&tag=more&content=x").refused(400, 20010, "10").await
}

#[tokio::test]
async fn a_snapshot_brings_variants_namespaces_quotas_and_history() -> Result<()> {
    let mut cluster = seeded(SHORT_LOG).await?;
    let [leader, away, _] = cluster.roles().await?;
    cluster[away].kill();
    let http = &cluster[leader].http();
    publish_beta(http, "10.0.0.1", "beta").await?;
    crate::call::create_namespace(http, "dev").await?;
    call(http, "POST /v1/cs/capacity?tenant=dev&quota=7").wrapped(None).await?;
    force_snapshot(&cluster, away).await?;
    cluster.start().await?;
    assert!(cluster[away].http().metric("snapshots_installed_total").await? >= 1.0);

    is_served(&Client::connect_as(cluster[away].listen, "10.0.0.1", json!({})).await?, "beta").await?;
    for line in ["GET /v2/console/namespace/list", "GET /v2/cs/history/list?dataId=app&group=G"] {
        assert_eq!(call(&cluster[away].http(), line).bare().await?, call(http, line).bare().await?);
    }
    let file = cluster[away].data_dir.join("variants/public/G/app/beta");
    eventually("the beta's file", async || {
        ensure!(std::fs::read_to_string(&file)? == "beta");
        Ok(())
    })
    .await?;
    cluster[away].dumps("app", Some("a=1")).await
}
