//! Clients that hold configs which the store has never had keep them.

use anyhow::Result;
use harness::{SdkProcess, md5};
use serde_json::json;

use crate::started;

#[tokio::test]
async fn an_sdk_keeps_its_copy_when_the_store_starts_empty() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    let http = cluster[0].http();
    let mut sdk = SdkProcess::python(&[cluster[0].listen]).await?;
    sdk.listen("app").await?;
    http.write("app", "a=1").await?;
    assert_eq!(sdk.next_content().await?, "a=1");

    cluster[0].wipe()?;
    cluster.start().await?;
    http.wait_for_metric("unknown_listens_total", |count| count > 0.0).await?;
    assert!(cluster[0].log_text()?.contains("never had, such as public/G/app"));
    http.write("app", "a=2").await?;
    assert_eq!(sdk.next_content().await?, "a=2");
    http.remove("app").await?;
    assert_eq!(sdk.next_content().await?, "");
    Ok(())
}

#[tokio::test]
async fn each_way_to_listen_reports_a_removal_but_not_a_config_that_never_existed() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, mut client) = (cluster[0].http(), cluster[0].client().await?);
    http.write("removed", "r").await?;
    http.remove("removed").await?;

    let watch = json!({"groupKeyPattern": "public>>G>>*", "receivedGroupKeys": ["unknown+G+public", "removed+G+public"]});
    client.call("ConfigFuzzyWatchRequest", watch).await?.ok()?;
    let push = client.stream.expect("ConfigFuzzyWatchSyncRequest").await?;
    assert_eq!(
        push.body["contexts"],
        json!([{"groupKey": "removed+G+public", "changedType": "DELETE_CONFIG"}])
    );

    assert_eq!(
        client.listen(&[("unknown", md5("u")), ("removed", md5("r"))]).await?.ok()?.changed(),
        ["removed"]
    );
    let probe = format!("unknown\u{2}G\u{2}{}\u{1}removed\u{2}G\u{2}{}\u{1}", md5("u"), md5("r"));
    let poll = http.request("POST", "/nacos/v1/cs/configs/listener").form(&[("Listening-Configs", probe)]);
    assert_eq!(poll.send().await?.text().await?, "removed%02G%01\n");
    assert_eq!(http.metric("unknown_listens_total").await?, 3.0);
    Ok(())
}
