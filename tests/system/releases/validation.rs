//! Which writes get a syntax check. The unit tests of the `syntax` crate cover the checks themselves.

use anyhow::Result;
use harness::Signal;
use serde_json::{Value, json};

use super::{contents, key, ok, put, refused, release};
use crate::access::started_with_auth;
use crate::archives::zipped;
use crate::call::{call, publish, with};
use crate::cli::cli;
use crate::started;

#[tokio::test]
async fn the_api_validates_by_default_and_never_rewrites_content() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, real) = (&cluster[0].http(), "\u{feff}a: ${A:1}\r\n---\r\nb:   ['${B}']  # kept\r\n");
    let bad = || put("a.json", "{\r\n  \"名\": x\r\n}");
    let failure =
        refused(http, "POST /releases", json!({"changes": [bad()]}), (422, "line 2, column 8")).await?;
    assert_eq!(
        (&failure["code"], &failure["at"]),
        (&json!("syntax"), &json!({"key": key("a.json"), "line": 2, "column": 8}))
    );
    for (data_id, deep) in [("a.json", "["), ("a.yaml", "["), ("a.toml", "a={"), ("a.xml", "<a>")] {
        refused(
            http,
            "POST /releases",
            json!({"changes": [put(data_id, &deep.repeat(200_000))]}),
            (422, data_id),
        )
        .await?;
    }

    ok(http, "POST /releases", json!({"changes": [bad()], "validate": false})).await?;
    release(http, [with(bad(), json!({"type": "text"})), put("a.yaml", real)]).await?;
    assert_eq!(contents(http, ["a.yaml"]).await?, json!([real]));
    Ok(())
}

#[tokio::test]
async fn writes_by_nacos_clients_are_validated_on_all_nodes_if_the_namespace_opts_in() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let http = &cluster[1].http();
    http.write("a.yaml", "a: [").await?;
    cli([&cluster[0]], "namespace set public --validation on").says("Changed").await?;
    call(http, "POST /v2/cs/config?group=G&dataId=a&type=json&content=x")
        .refused(400, 20002, "line 1, column 1")
        .await?;
    call(http, "POST /v1/cs/configs?group=G&dataId=a.json&tag=t&content=x").refused(400, 0, "line 1").await?;
    let import =
        call(http, "POST /v1/cs/configs?import=true").upload(zipped([("G/b.json", "x")])?).json().await?;
    assert!(import["message"].as_str().unwrap().contains("line 1"), "{import}");
    for passing in [
        "tenant=dev&group=G&dataId=a.json",
        "group=G&dataId=cipher-a.json",
        "group=G&dataId=a.json&encryptedDataKey=k",
    ] {
        publish(http, passing, "x").await?;
    }

    cluster[2].stop().await?;
    cluster.start().await?;
    let reply = cluster[2].client().await?.publish("a.yaml", "a: [").await?;
    assert!(reply.error_code() == 400 && reply.text("message").contains("line 1, column 4"), "{reply:?}");
    cli([&cluster[0]], "namespace set public --validation off").says("Changed").await?;
    cluster[2].http().write("a.yaml", "a: [").await
}

#[tokio::test]
async fn a_write_through_a_lagging_node_follows_the_latest_setting() -> Result<()> {
    for cluster in [started(3, &[]).await?, started_with_auth(3, &[]).await?] {
        let [leader, lagging, _] = cluster.roles().await?;
        let (admin, caller) = (&cluster[leader].http(), cluster[lagging].http());
        let publish_after = async |is_on: bool, content| {
            cluster[lagging].signal(Signal::STOP)?;
            ok(admin, &format!("PUT /namespaces/validation?id=public&enabled={is_on}"), Value::Null).await?;
            let resume = async { cluster[lagging].signal(Signal::CONT) };
            let (reply, resumed) = tokio::join!(caller.publish("a.json", content), resume);
            resumed.and(reply)
        };
        admin.write("a.json", "{}").await?;

        // The node finds the syntax error if it has caught up, and otherwise apply refuses the write.
        let reply = publish_after(true, "{").await?;
        assert!([400, 503].contains(&reply.status), "{reply:?}");
        assert_eq!(caller.read("a.json").await?.as_deref(), Some("{}"));

        assert_eq!(publish_after(false, "[").await?.status, 200);
    }
    Ok(())
}
