//! Nacos 3's watch on a pattern of keys.

use anyhow::Result;
use harness::{Client, Message};
use serde_json::json;

use crate::call::{column, publish};
use crate::started;

const PATTERN: &str = "public>>G>>app*";

async fn watch(client: &Client, watch_type: &str, pattern: &str, known: Option<&[&str]>) -> Result<Message> {
    let request = json!({"groupKeyPattern": pattern, "watchType": watch_type, "initializing": known.is_none(), "receivedGroupKeys": known});
    client.call("ConfigFuzzyWatchRequest", request).await
}

async fn next(client: &mut Client, kind: &str) -> Result<Message> {
    let push = client.stream.expect(&format!("ConfigFuzzyWatch{kind}Request")).await?;
    client.ack(&push)?;
    Ok(push)
}

#[tokio::test]
async fn a_watch_syncs_in_batches_and_then_gets_creations_and_removals() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let (http, mut client) = (&cluster[0].http(), cluster[1].client().await?);
    for count in 0..25 {
        http.write(&format!("app{count}"), "x").await?;
    }
    watch(&client, "WATCH", PATTERN, None).await?.ok()?;
    for (number, size) in [(1, 20), (2, 5)] {
        let push = next(&mut client, "Sync").await?;
        assert_eq!([&push.body["currentBatch"], &push.body["totalBatch"]], [number, 2]);
        assert_eq!(column(&push.body["contexts"], "changedType"), json!(vec!["ADD_CONFIG"; size]));
    }
    assert_eq!(next(&mut client, "Sync").await?.text("syncType"), "FINISH_FUZZY_WATCH_INIT_NOTIFY");

    http.write("app0", "only its content changes").await?;
    http.write("other", "x").await?;
    publish(http, "tenant=dev&group=G&dataId=app", "x").await?;
    http.write("app-new", "x").await?;
    let push = next(&mut client, "ChangeNotify").await?;
    assert_eq!([push.text("groupKey"), push.text("changeType")], ["app-new+G+public", "CONFIG_CHANGED"]);
    http.remove("app3").await?;
    let push = next(&mut client, "ChangeNotify").await?;
    assert_eq!([push.text("groupKey"), push.text("changeType")], ["app3+G+public", "DELETE_CONFIG"]);

    watch(&client, "CANCEL_WATCH", PATTERN, None).await?.ok()?;
    client.listen(&[("marker", "")]).await?.ok()?;
    http.remove("app4").await?;
    http.write("marker", "x").await?;
    assert_eq!(client.next_notification().await?, "marker");
    Ok(())
}

#[tokio::test]
async fn a_client_that_reconnects_gets_only_the_difference() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, mut client) = (&cluster[0].http(), cluster[0].client().await?);
    watch(&client, "WATCH", "dev>>*>>*", None).await?.ok()?;
    assert_eq!(next(&mut client, "Sync").await?.text("syncType"), "FINISH_FUZZY_WATCH_INIT_NOTIFY");

    http.write("app-gone", "x").await?;
    http.remove("app-gone").await?;
    http.write("app-kept", "x").await?;
    http.write("app-new", "x").await?;
    watch(&client, "WATCH", PATTERN, Some(&["app-kept+G+public", "app-gone+G+public"])).await?.ok()?;
    let push = next(&mut client, "Sync").await?;
    assert_eq!(push.text("syncType"), "FUZZY_WATCH_DIFF_SYNC_NOTIFY");
    let difference = json!([
        {"groupKey": "app-gone+G+public", "changedType": "DELETE_CONFIG"},
        {"groupKey": "app-new+G+public", "changedType": "ADD_CONFIG"},
    ]);
    assert_eq!(push.body["contexts"], difference);

    assert_eq!(watch(&client, "WATCH", "app*", None).await?.error_code(), 400);
    for count in 2..100 {
        watch(&client, "WATCH", &format!("dev>>G>>{count}"), Some(&[])).await?.ok()?;
    }
    assert_eq!(watch(&client, "WATCH", "dev>>G>>more", Some(&[])).await?.error_code(), 50310);
    Ok(())
}
