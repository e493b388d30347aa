//! Which writes get a syntax check. The unit tests of the `syntax` crate cover the checks themselves.

use anyhow::Result;
use serde_json::json;

use super::{contents, key, ok, put, refused, release};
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
