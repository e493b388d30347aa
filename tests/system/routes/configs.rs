//! The routes that publish, read and remove configs.

use anyhow::Result;
use harness::{Reply, md5};
use serde_json::{Value, json};

use super::{V1_KEY, V2_KEY, V3_KEY, v1_item, v3_item};
use crate::call::{JSON, NOW, TEXT, call, parse, publish, with};
use crate::started;

const METADATA: &str = "type=yaml&appName=shop&desc=d&use=u&effect=e&schema=s";

/// For each API version: the route that publishes and removes, the key, and the tag and author parameters.
const WRITE_ROUTES: [(&str, &str, &str); 3] = [
    ("/v1/cs/configs", V1_KEY, "config_tags=a,b&src_user=ops"),
    ("/v2/cs/config", V2_KEY, "configTags=a,b&srcUser=ops"),
    ("/v3/admin/cs/config", V3_KEY, "configTags=a,b&srcUser=ops"),
];

fn metadata() -> Value {
    json!({
        "createTime": NOW, "modifyTime": NOW, "createUser": "ops", "createIp": "10.1.1.1",
        "desc": "d", "use": "u", "effect": "e", "schema": "s", "configTags": "a,b",
    })
}

fn check_served_headers(reply: &Reply, content: &str) {
    let headers = ["content-md5", "config-type", "cache-control", "pragma", "expires", "isbeta", "tag"];
    let expected =
        [&*md5(content), "yaml", "no-cache,no-store", "no-cache", "Thu, 01 Jan 1970 00:00:00 GMT", "", ""]
            .map(String::from);
    assert_eq!(headers.map(|name| reply.header(name).unwrap_or_default()), expected);
    assert!(httpdate::parse_http_date(reply.header("last-modified").unwrap()).is_ok());
}

#[tokio::test]
async fn a_config_published_in_one_api_version_is_readable_in_all() -> Result<()> {
    for (path, key, names) in WRITE_ROUTES {
        let cluster = started(1, crate::BEHIND_A_PROXY).await?;
        let (http, content) = (&cluster[0].http(), "a: <b>\r\n");
        let post = call(http, format!("POST {path}?{key}&{METADATA}&{names}")).form(&[("content", content)]);
        post.header("X-Forwarded-For", "10.2.2.2, 10.1.1.1").done().await?;

        let reply = call(http, format!("GET /v1/cs/configs?{V1_KEY}")).reply(200, Some(TEXT)).await?;
        check_served_headers(&reply, content);
        assert_eq!(reply.body, content);
        let reply = call(http, format!("GET /v2/cs/config?{V2_KEY}")).reply(200, Some(JSON)).await?;
        check_served_headers(&reply, content);
        assert_eq!(parse(&reply)?, json!({"code": 0, "message": "success", "data": content}));
        let served = json!({
            "resultCode": 200, "errorCode": 0, "message": null, "requestId": null, "success": true,
            "content": content, "encryptedDataKey": "", "contentType": "yaml", "md5": md5(content),
            "lastModified": NOW, "beta": false, "tag": null,
        });
        assert_eq!(call(http, format!("GET /v3/client/cs/config?{V3_KEY}")).bare().await?, served);

        let shown = call(http, format!("GET /v1/cs/configs?show=all&{V1_KEY}")).bare().await?;
        assert_eq!(shown, with(v1_item(content), metadata()));
        let shown = call(http, format!("GET /v1/cs/configs/catalog?{V1_KEY}")).wrapped(None).await?;
        assert_eq!(shown, with(metadata(), json!({"type": "yaml"})));
        let detail =
            with(with(v3_item(content), metadata()), json!({"content": content, "encryptedDataKey": ""}));
        assert_eq!(call(http, format!("GET /v3/admin/cs/config?{V3_KEY}")).bare().await?, detail);
    }
    Ok(())
}

#[tokio::test]
async fn each_route_reports_a_removed_config_in_its_own_format() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    for (path, key, _) in WRITE_ROUTES {
        publish(http, V1_KEY, "a").await?;
        for _again in 0..2 {
            call(http, format!("DELETE {path}?{key}")).done().await?;
        }
        let reply = call(http, format!("GET /v1/cs/configs?{V1_KEY}")).reply(404, Some(TEXT)).await?;
        assert_eq!(reply.body, "config data not exist\n");
    }
    call(http, format!("GET /v1/cs/configs?show=all&{V1_KEY}")).empty().await?;
    assert_eq!(call(http, format!("GET /v1/cs/configs/catalog?{V1_KEY}")).wrapped(None).await?, Value::Null);
    for route in [format!("/v2/cs/config?{V2_KEY}"), format!("/v3/admin/cs/config?{V3_KEY}")] {
        call(http, format!("GET {route}")).refused(404, 20004, "config data not exist").await?;
    }
    let absent = json!({"code": 20004, "message": "resource not found", "data": null});
    assert_eq!(call(http, format!("GET /v3/client/cs/config?{V3_KEY}")).json().await?, absent);
    Ok(())
}

#[tokio::test]
async fn each_version_refuses_a_write_with_its_own_codes() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    // Dubbo creates a config by a compare-and-set with the md5 `0`.
    call(http, format!("POST /v1/cs/configs?{V1_KEY}&content=a")).header("casMd5", "0").done().await?;
    for (path, key, _) in WRITE_ROUTES {
        let post = |more: &str| call(http, format!("POST {path}?{more}&{key}"));
        post("content=b").header("casMd5", "0").refused(500, 20005, "Cas publish fail").await?;
        post("content=").refused(400, 10000, "content").await?;
        post("content=b&dataId=a/b").refused(400, 20002, "dataId").await?;
        let remove = call(http, format!("DELETE {path}?{key}")).header("betaIps", "10.0.0.1");
        remove.refused(400, 20002, "stop the beta").await?;
        call(http, format!("DELETE {path}?{key}&beta=1")).refused(400, 20002, "beta=1 selects no").await?;
        post("content=b&beta=true").refused(400, 20002, "beta=true selects no").await?;
    }
    assert_eq!(call(http, format!("GET /v1/cs/configs?{V1_KEY}")).text().await?, "a");
    Ok(())
}

#[tokio::test]
async fn a_beta_is_shown_and_stopped() -> Result<()> {
    let cluster = started(1, crate::BEHIND_A_PROXY).await?;
    let http = &cluster[0].http();
    let (v1, v3) =
        (format!("/v1/cs/configs?beta=true&{V1_KEY}"), format!("/v3/admin/cs/config/beta?{V3_KEY}"));
    for (id, stop) in [("1", &v1), ("2", &v3)] {
        let post = call(
            http,
            format!("POST /v1/cs/configs?{V1_KEY}&{METADATA}&config_tags=a,b&src_user=ops&content=b"),
        );
        post.header("betaIps", "10.0.0.1, 10.0.0.2").header("X-Real-IP", "10.1.1.1").done().await?;

        let expected =
            with(with(v1_item("b"), metadata()), json!({"id": id, "betaIps": "10.0.0.1,10.0.0.2"}));
        assert_eq!(call(http, format!("GET {v1}")).wrapped(Some("query beta ok")).await?, expected);
        let rule =
            json!({"type": "beta", "version": "1.0.0", "expr": "10.0.0.1,10.0.0.2", "priority": i32::MAX});
        let more = json!({"id": id, "content": "b", "encryptedDataKey": "", "grayName": "beta", "grayRule": rule.to_string()});
        assert_eq!(call(http, format!("GET {v3}")).bare().await?, with(with(v3_item("b"), metadata()), more));

        assert_eq!(call(http, format!("DELETE {stop}")).wrapped(Some("stop beta ok")).await?, true);
        assert_eq!(call(http, format!("GET {v1}")).wrapped(Some("query beta ok")).await?, Value::Null);
        call(http, format!("GET {v3}")).refused(404, 20004, "no beta").await?;
    }
    Ok(())
}

#[tokio::test]
async fn configs_are_removed_by_id_in_one_revision() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    for data_id in ["1", "2", "3", "4"] {
        http.write(data_id, "a").await?;
    }
    assert_eq!(call(http, "DELETE /v1/cs/configs?delType=ids&ids=1,2,99").wrapped(None).await?, true);
    assert_eq!(http.cluster().await?["revision"], 5);
    call(http, "DELETE /v3/admin/cs/config/batch?ids=3").done().await?;
    call(http, "DELETE /v3/admin/cs/config/batch?ids=4,x").refused(400, 20002, "whole number").await?;
    call(http, "DELETE /v1/cs/configs?delType=ids&ids=").refused(400, 0, "ids").await?;
    for data_id in ["1", "2", "3", "4"] {
        assert_eq!(http.read(data_id).await?.is_some(), data_id == "4");
    }
    Ok(())
}
