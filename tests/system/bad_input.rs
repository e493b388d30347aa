//! Bad input gets a clear error before it reaches the Raft log, and the node keeps serving.

use anyhow::Result;
use harness::{Connection, Node, Reply};
use serde_json::json;
use tonic::Code;

use crate::content::CONTENT_BYTES_MAX;
use crate::started;

const FORM: &str = "application/x-www-form-urlencoded";

/// Runs `send_bad_input` against a node, and checks that the requests had no effect, even after a restart.
async fn has_no_effect(send_bad_input: impl AsyncFnOnce(&Node) -> Result<()>) -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    let http = cluster[0].http();
    http.write("app", "a=1").await?;
    let entries = http.metric("log_entries_total").await?;

    send_bad_input(&cluster[0]).await?;
    assert_eq!(http.metric("log_entries_total").await?, entries);
    cluster[0].kill();
    cluster.start().await?;
    assert_eq!(cluster[0].http().read("app").await?.as_deref(), Some("a=1"));
    Ok(())
}

#[tokio::test]
async fn bad_names_and_content_get_the_same_error_on_both_protocols() -> Result<()> {
    let (long_name, large) = ("a".repeat(257), "a".repeat(CONTENT_BYTES_MAX + 1));
    let cases = [
        ("", "x", "dataId is missing"),
        ("../app", "x", "dataId contains '/'"),
        ("app ", "x", "dataId contains ' '"),
        ("a\0b", "x", "dataId contains '\\0'"),
        (&long_name, "x", "shorten it to 256"),
        ("app", " \n", "content is empty"),
        ("app", &large, "the limit is 10485760"),
    ];
    has_no_effect(async |node| {
        let client = node.client().await?;
        for (data_id, content, cause) in cases {
            let reply = node.http().publish(data_id, content).await?;
            assert!(reply.status == 400 && reply.body.contains(cause), "{reply:?}");
            let reply = client.publish(data_id, content).await?;
            assert!(reply.error_code() == 400 && reply.text("message").contains(cause), "{reply:?}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn malformed_and_oversize_http_requests_are_refused() -> Result<()> {
    let cases: [(&str, Vec<u8>, u16, &str); 7] = [
        (FORM, b"content=caf%E9".into(), 400, "content is not valid UTF-8"),
        (FORM, b"content=caf\xe9".into(), 400, "content is not valid UTF-8"),
        ("application/json", br#"{"content":"x"}"#.into(), 400, "must be a form"),
        (FORM, format!("content=x&desc={}", "d".repeat(129)).into(), 400, "desc has 129 characters"),
        (FORM, b"content=x&encryptedDataKey=a%0D%0Ab".into(), 400, "control character"),
        (FORM, b"content=x&betaIps=,".into(), 400, "betaIps is missing"),
        (FORM, vec![b'a'; (31 << 20) + 1], 413, "too large"),
    ];
    has_no_effect(async |node| {
        for (media_type, body, status, cause) in cases {
            let request = node.http().config("POST", "app").header("content-type", media_type).body(body);
            let reply = Reply::to(request).await?;
            assert!(reply.status == status && reply.body.contains(cause), "{reply:?}");
        }
        // Each of these is a mistyped request to stop a beta, and must not remove the config.
        for parameter in [("beta", "1"), ("betaIps", "10.0.0.1")] {
            assert_eq!(Reply::to(node.http().config("DELETE", "app").query(&[parameter])).await?.status, 400);
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn malformed_and_oversize_grpc_requests_are_refused() -> Result<()> {
    let bodies: [&[u8]; 5] =
        [b"", b"{\"dataId\":", br#"{"dataId":7}"#, b"{\"content\":\"\xe9\"}", br#"{"content":"\ud800"}"#];
    has_no_effect(async |node| {
        let client = node.client().await?;
        for body in bodies {
            let reply = client.call_with_bytes("ConfigPublishRequest", body.into()).await?;
            assert_eq!((&*reply.kind, reply.error_code()), ("ErrorResponse", 502), "{reply:?}");
        }
        let refusal = client.call_with_bytes("ConfigPublishRequest", vec![b' '; 62 << 20]).await;
        let status: tonic::Status = refusal.unwrap_err().downcast()?;
        assert!(status.code() == Code::OutOfRange && status.message().contains("too large"), "{status}");

        let reply = client.listen(&vec![("app", ""); 50_001]).await?;
        assert!(reply.error_code() == 502 && reply.text("message").contains("at most 50000"), "{reply:?}");

        client.stream.send("NoSuchResponse", json!("junk"))?;
        assert_eq!(client.query("app").await?.text("content"), "a=1");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn calls_of_other_modules_and_calls_without_a_setup_get_a_helpful_error() -> Result<()> {
    has_no_effect(async |node| {
        let connection = Connection::dial(node.listen).await?;
        let reply = connection.call("LockOperationRequest", json!({"module": "lock"})).await?;
        assert!(reply.error_code() == 302 && reply.text("message").contains("not served here"), "{reply:?}");
        let reply = connection.publish("app", "a=2").await?;
        assert!(
            reply.error_code() == 301 && reply.text("message").contains("ConnectionSetupRequest"),
            "{reply:?}"
        );
        let reply = node.http().get("/nacos/v1/cmdb/ops/label").await?;
        assert!(reply.status == 404 && reply.body.contains("route is not served"), "{reply:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn one_bad_name_in_a_batch_listen_does_not_affect_the_others() -> Result<()> {
    has_no_effect(async |node| {
        let reply = node.client().await?.listen(&[("a b", ""), ("app", "")]).await?.ok()?;
        assert_eq!(reply.changed(), ["app"]);
        assert!(reply.text("message").contains("skipped 1"), "{reply:?}");
        Ok(())
    })
    .await
}
