//! The history routes.

use anyhow::Result;
use harness::{Cluster, md5};
use serde_json::{Value, json};

use super::{V1_KEY, V2_KEY, V3_KEY, single_page, v1_item, v3_item};
use crate::call::{NOW, call, publish, with};
use crate::started;

/// Ann creates the config, Bo changes it, and Cy removes it.
async fn with_history() -> Result<Cluster> {
    let cluster = started(1, crate::BEHIND_A_PROXY).await?;
    for (method, user, host) in [("POST", "ann", 1), ("POST", "bo", 2), ("DELETE", "cy", 3)] {
        let line = format!(
            "{method} /v1/cs/configs?{V1_KEY}&type=yaml&appName=shop&src_user={user}&content=by+{user}"
        );
        call(&cluster[0].http(), line).header("X-Real-IP", &format!("10.0.0.{host}")).done().await?;
    }
    Ok(cluster)
}

fn ext_info(user: &str) -> String {
    json!({"src_user": user, "type": "yaml"}).to_string()
}

/// Returns the history row of a revision and its content. As in Nacos, an update or a removal has the
/// previous content.
fn row(revision: usize, is_v3: bool) -> (Value, String) {
    let (operation, user, author) =
        [("I", "ann", "ann"), ("U", "bo", "ann"), ("D", "cy", "bo")][revision - 1];
    let content = format!("by {author}");
    let event = json!({
        "id": format!("{revision}000000"), "opType": operation, "srcUser": user, "srcIp": format!("10.0.0.{revision}"),
        "publishType": "formal", "grayName": null, "extInfo": ext_info(author),
    });
    let older = json!({"content": null, "lastId": -1, "createdTime": NOW, "lastModifiedTime": NOW});
    (with(if is_v3 { v3_item(&content) } else { with(v1_item(&content), older) }, event), content)
}

fn row_with_content(revision: usize, is_v3: bool) -> Value {
    let (row, content) = row(revision, is_v3);
    with(row, json!({"content": content, "encryptedDataKey": ""}))
}

#[tokio::test]
async fn each_change_is_listed_with_its_user_time_and_address() -> Result<()> {
    let cluster = with_history().await?;
    let http = &cluster[0].http();
    for (path, list, key) in [
        ("/v1/cs/history", "?search=accurate&", V1_KEY),
        ("/v2/cs/history", "/list?", V2_KEY),
        ("/v3/admin/cs/history", "/list?", V3_KEY),
    ] {
        let (get, is_v3) = (|rest: &str| call(http, format!("GET {path}{rest}{key}")), key == V3_KEY);
        assert_eq!(get(list).bare().await?, single_page([3, 2, 1].map(|revision| row(revision, is_v3).0)));
        assert_eq!(get("?nid=2000000&").bare().await?, row_with_content(2, is_v3));
        assert_eq!(get("/previous?id=1&").bare().await?, row_with_content(3, is_v3));
        get("?nid=2000000&dataId=other&").refused(403, 10001, "another config").await?;
        get("?").refused(400, 10000, "nid").await?;
    }
    call(http, format!("GET /v1/cs/history?nid=9&{V1_KEY}")).empty().await?;
    assert_eq!(call(http, format!("GET /v2/cs/history?nid=9&{V2_KEY}")).bare().await?, Value::Null);
    call(http, format!("GET /v3/admin/cs/history?nid=9&{V3_KEY}")).refused(404, 20004, "no such").await
}

#[tokio::test]
async fn the_detail_of_a_change_has_the_old_and_the_new_content() -> Result<()> {
    let cluster = with_history().await?;
    let sides = json!({
        "id": 2_000_000,
        "originalContent": "by ann", "originalMd5": md5("by ann"), "originalEncryptedDataKey": "", "originalExtInfo": ext_info("ann"),
        "updatedContent": "by bo", "updatedMd5": md5("by bo"), "updatedEncryptedDataKey": "", "updateExtInfo": ext_info("bo"),
    });
    let detail = call(&cluster[0].http(), format!("GET /v2/cs/history/detail?nid=2000000&{V2_KEY}"));
    assert_eq!(detail.bare().await?, with(row(2, false).0, sides));
    Ok(())
}

#[tokio::test]
async fn the_configs_of_a_namespace_are_listed_without_content() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    publish(http, &format!("{V1_KEY}&type=yaml&appName=shop"), "a").await?;
    http.write("elsewhere", "a").await?;
    let older = json!([with(v1_item("a"), json!({"content": null, "lastModified": NOW}))]);
    assert_eq!(call(http, "GET /v1/cs/history/configs?tenant=dev").bare().await?, older);
    assert_eq!(call(http, "GET /v2/cs/history/configs?namespaceId=dev").bare().await?, older);
    assert_eq!(
        call(http, "GET /v3/admin/cs/history/configs?namespaceId=dev").bare().await?,
        json!([v3_item("a")])
    );
    Ok(())
}
