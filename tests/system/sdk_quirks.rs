//! Cases in which one SDK mishandles a response that suits the others.

use anyhow::Result;
use harness::{Client, Cluster, Connection, Message, Reply, md5};
use serde_json::{Value, json};
use tonic::Code;

use crate::{BINARY, kill_all_but_first, seeded, started};

const STRICT: &[&str] = &["--read-mode", "strict"];

/// A success and a failure of each kind of call.
async fn replies_of_all_kinds(client: &Client) -> Result<Vec<Message>> {
    Ok(vec![
        client.call("ServerCheckRequest", json!({})).await?,
        client.health().await?,
        client.publish("app", "a=1").await?,
        client.publish("a b", "a=1").await?,
        client.compare_and_set("app", &md5("other"), "a=2").await?,
        client.query("app").await?,
        client.query("absent").await?,
        client.query("a b").await?,
        client.listen(&[("app", "")]).await?,
        client.listen(&[("a b", "")]).await?,
        client.remove("absent").await?,
        client.remove("a b").await?,
        client.call("InstanceRequest", json!({})).await?,
        client.call("ConfigQueryRequest", json!([1])).await?,
    ])
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(has_null),
        other => other.is_null(),
    }
}

fn assert_retryable(reply: &Message) {
    assert_eq!((&*reply.kind, reply.error_code()), ("ErrorResponse", 503), "{reply:?}");
}

#[tokio::test]
async fn success_agrees_with_the_result_code_in_replies_and_is_ignored_in_acks() -> Result<()> {
    let cluster = started(1, &[]).await?;
    for Message { kind, body } in replies_of_all_kinds(&cluster[0].client().await?).await? {
        let succeeded = body["resultCode"] == 200;
        assert_eq!(
            (&body["success"], body["errorCode"] == 0),
            (&json!(succeeded), succeeded),
            "{kind} {body}"
        );
    }

    let mut go = cluster[0].client().await?;
    go.listen(&[("new", "")]).await?.ok()?;
    go.publish("new", "1").await?.ok()?;
    let id = go.stream.expect("ConfigChangeNotifyRequest").await?.body["requestId"].take();
    go.stream
        .send("NotifySubscriberResponse", json!({"resultCode": 200, "success": false, "requestId": id}))?;
    cluster[0].http().wait_for_metric("push_acks_total", |acks| acks == 1.0).await
}

#[tokio::test]
async fn unavailability_is_an_error_response_so_that_old_go_reads_no_empty_config() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let client = cluster[0].client().await?;
    kill_all_but_first(&mut cluster);
    assert_retryable(&client.query("app").await?);
    Ok(())
}

#[tokio::test]
async fn an_empty_ability_table_gets_a_setup_ack_and_a_missing_one_does_not() -> Result<()> {
    let cluster = started(1, &[]).await?;
    for (table, first_frame) in [(json!({}), "SetupAckRequest"), (Value::Null, "ConfigChangeNotifyRequest")] {
        let connection = Connection::dial(cluster[0].listen).await?;
        let mut stream = connection.open_stream().await?;
        stream.send("ConnectionSetupRequest", json!({"abilityTable": table, "labels": {"AppName": null}}))?;
        connection.listen(&[(first_frame, "")]).await?.ok()?;
        connection.publish(first_frame, "1").await?.ok()?;
        stream.expect(first_frame).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_listener_gets_its_own_spelling_of_the_default_namespace() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let mut clients = Vec::new();
    for tenant in ["", "public"] {
        let (client, key) =
            (cluster[0].client().await?, json!({"dataId": "app", "group": "G", "tenant": tenant}));
        client.call("ConfigBatchListenRequest", json!({"configListenContexts": [key]})).await?.ok()?;
        clients.push((client, key));
    }
    cluster[0].http().write("app", "a=1").await?;
    for (mut client, key) in clients {
        assert_eq!(client.stream.expect("ConfigChangeNotifyRequest").await?.body["tenant"], key["tenant"]);
        let reply = client.call("ConfigBatchListenRequest", json!({"configListenContexts": [key]})).await?;
        assert_eq!(reply.body["changedConfigs"], json!([key]));
        assert_eq!(client.call("ConfigQueryRequest", key).await?.text("content"), "a=1");
    }
    Ok(())
}

#[tokio::test]
async fn java_may_unlisten_omit_the_md5_and_log_in_its_own_way() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, mut java) = (cluster[0].http(), cluster[0].client().await?);
    let [left, kept] = ["left", "kept"].map(|data_id| json!({"dataId": data_id, "group": "G"}));
    let reply = java.call("ConfigBatchListenRequest", json!({"configListenContexts": [left, kept]})).await?;
    assert!(reply.ok()?.changed().is_empty());
    java.call("ConfigBatchListenRequest", json!({"listen": false, "configListenContexts": [left]}))
        .await?
        .ok()?;
    http.write("left", "1").await?;
    http.write("kept", "1").await?;
    assert_eq!(java.next_notification().await?, "kept");

    for route in ["v1/auth/login", "v1/auth/users/login", "v3/auth/user/login"] {
        let login =
            http.request("POST", &format!("/nacos/{route}?username=nacos")).form(&[("password", "p")]);
        let token: Value = serde_json::from_str(&Reply::to(login).await?.ok()?)?;
        assert!(token["accessToken"].is_string() && token["tokenTtl"].is_u64(), "{token}");
    }
    Ok(())
}

#[tokio::test]
async fn a_push_is_repeated_whether_go_acks_it_or_not_and_the_connection_stays() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (mut acking, mut not_acking) = (cluster[0].client().await?, cluster[0].client().await?);
    acking.listen(&[("app", "")]).await?.ok()?;
    not_acking.listen(&[("app", "")]).await?.ok()?;
    cluster[0].http().write("app", "a=1").await?;
    for _ in 0..3 {
        assert_eq!(acking.next_notification().await?, "app");
        not_acking.stream.expect("ConfigChangeNotifyRequest").await?;
    }
    assert_eq!(not_acking.query("app").await?.text("content"), "a=1");
    Ok(())
}

#[tokio::test]
async fn a_server_check_is_refused_by_status_and_an_election_moves_no_client() -> Result<()> {
    let mut alone = Cluster::new(BINARY, 3, &[])?;
    alone[0].start()?;
    alone[0].runs().await?;
    let refusal = Connection::dial(alone[0].listen).await?.call("ServerCheckRequest", json!({})).await;
    assert_eq!(refusal.unwrap_err().downcast::<tonic::Status>()?.code(), Code::Unavailable);

    let mut cluster = seeded(STRICT).await?;
    let [leader, follower, _] = cluster.roles().await?;
    let mut go = cluster[follower].client().await?;
    go.listen(&[("app", md5("a=1"))]).await?.ok()?;
    cluster[leader].kill();
    go.health().await?.ok()?;
    cluster.leader().await?;
    go.publish("app", "a=2").await?.ok()?;
    assert_eq!(go.next_notification().await?, "app");
    Ok(())
}

#[tokio::test]
async fn calls_with_no_token_and_no_deadline_are_answered_without_a_quorum() -> Result<()> {
    let mut cluster = seeded(STRICT).await?;
    let java = cluster[0].client().await?;
    kill_all_but_first(&mut cluster);
    assert_retryable(&java.listen(&[("app", "")]).await?);
    let (publish, remove) = tokio::try_join!(java.publish("app", "a=2"), java.remove("app"))?;
    assert_retryable(&publish);
    assert_retryable(&remove);
    Ok(())
}

#[tokio::test]
async fn frames_have_no_null_no_tag_and_all_that_rust_requires() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let mut client = cluster[0].client().await?;
    for Message { kind, body } in replies_of_all_kinds(&client).await? {
        assert!(!has_null(&body) && body.get("tag").is_none(), "{kind} {body}");
        if kind == "ConfigQueryResponse" {
            assert!(body["beta"].is_boolean() && body["lastModified"].is_u64(), "{body}");
        }
    }
    client.publish("app", "a=2").await?.ok()?;
    let push = client.stream.expect("ConfigChangeNotifyRequest").await?.body;
    assert!(!has_null(&push) && push["headers"].is_object(), "{push}");
    Ok(())
}

#[tokio::test]
async fn the_code_300_means_absent_and_a_starting_node_never_returns_it() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, 3, &[])?;
    cluster[0].start()?;
    cluster[0].runs().await?;
    let connection = Connection::dial(cluster[0].listen).await?;
    let stream = connection.open_stream().await?;
    stream.send("ConnectionSetupRequest", json!({}))?;
    assert_retryable(&connection.query("app").await?);

    cluster.start().await?;
    let reply = cluster[0].client().await?.query("app").await?;
    assert_eq!((&*reply.kind, reply.error_code()), ("ConfigQueryResponse", 300));
    Ok(())
}

#[tokio::test]
async fn setup_may_come_before_the_server_check_and_streams_end_in_an_error() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    let rust = Connection::dial(cluster[0].listen).await?;
    let mut stream = rust.open_stream().await?;
    stream.send("ConnectionSetupRequest", json!({"headers": {}, "requestId": null, "abilities": {}}))?;
    rust.health().await?.ok()?;
    rust.call("ServerCheckRequest", json!({})).await?.ok()?;

    let (ending, stopped) = tokio::join!(stream.ending(), cluster[0].stop());
    assert_eq!(ending?.code(), Code::Unavailable);
    stopped
}

#[tokio::test]
async fn empty_content_is_never_stored() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let client = cluster[0].client().await?;
    for content in [json!(""), json!(" \r\n"), Value::Null] {
        let body = json!({"dataId": "app", "group": "G", "content": content});
        assert_eq!(client.call("ConfigPublishRequest", body).await?.error_code(), 400);
    }
    assert_eq!(cluster[0].http().publish("app", "").await?.status, 400);
    assert_eq!(client.query("app").await?.error_code(), 300);
    Ok(())
}
