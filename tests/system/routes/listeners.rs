//! The routes that list listeners.

use anyhow::Result;
use harness::{Client, md5};
use serde_json::{Value, json};

use crate::call::call;
use crate::seeded;

#[tokio::test]
async fn any_node_lists_the_listeners_of_all_nodes_and_reports_unreachable_nodes() -> Result<()> {
    let mut cluster = seeded(crate::BEHIND_A_PROXY).await?;
    let (http, held) = (&cluster[0].http(), md5("a=1"));
    let client = Client::connect_as(cluster[1].listen, "10.0.0.1", json!({})).await?;
    client.listen(&[("app", &*held), ("absent", "")]).await?.ok()?;
    let poll =
        call(&cluster[2].http(), "POST /v1/cs/configs/listener").header("Long-Pulling-Timeout", "50000");
    let probe = format!("app\u{2}G\u{2}{held}\u{1}db\u{2}G\u{2}\u{2}dev\u{1}");
    let poll =
        tokio::spawn(poll.header("X-Real-IP", "10.0.0.2").form(&[("Listening-Configs", probe)]).text());
    cluster[2].http().wait_for_metric("listens", |listens| listens == 2.0).await?;

    let v1 = |md5s: Value| json!({"collectStatus": 200, "lisentersGroupkeyStatus": md5s, "silentNodes": []});
    let v3 = |kind, md5s: Value| json!({"queryType": kind, "listenersStatus": md5s, "silentNodes": []});
    let both = json!({"10.0.0.1": held, "10.0.0.2": held});
    for (route, expected) in [
        ("/v1/cs/configs/listener?dataId=app&group=G", v1(both.clone())),
        ("/v3/admin/cs/config/listener?dataId=app&groupName=G", v3("config", both)),
        ("/v1/cs/listener?ip=10.0.0.1", v1(json!({"app+G": held, "absent+G": ""}))),
        ("/v1/cs/listener?ip=10.0.0.2", v1(json!({"app+G": held}))),
        ("/v1/cs/listener?ip=10.0.0.2&all=true", v1(json!({"app+G": held, "db+G+dev": ""}))),
        (
            "/v3/admin/cs/listener?ip=10.0.0.2&namespaceId=dev",
            v3("ip", json!({"app+G+public": held, "db+G+dev": ""})),
        ),
    ] {
        assert_eq!(call(http, format!("GET {route}")).bare().await?, expected, "{route}");
    }
    call(http, "GET /v3/admin/cs/listener").refused(400, 10000, "ip").await?;

    cluster[2].kill();
    assert!(poll.await?.is_err());
    cluster.leader().await?;
    let found = call(http, "GET /v1/cs/configs/listener?dataId=app&group=G").bare().await?;
    assert_eq!(
        found,
        json!({"collectStatus": 200, "lisentersGroupkeyStatus": {"10.0.0.1": held}, "silentNodes": ["n3"]})
    );
    Ok(())
}
