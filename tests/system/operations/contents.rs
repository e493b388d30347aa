//! Some of everything that a cluster can hold, and all that its routes say about it.

use anyhow::Result;
use harness::Http;
use serde_json::Value;

use crate::access::user;
use crate::call::{call, create_namespace, publish};

/// `admin` has logged in.
pub async fn fill(admin: &Http) -> Result<()> {
    create_namespace(admin, "dev").await?;
    call(admin, "POST /v1/cs/capacity?tenant=dev&quota=50").wrapped(None).await?;
    for content in ["a: 1", "\u{feff}名: 2\r\n"] {
        publish(
            admin,
            "tenant=dev&group=G&dataId=app&type=yaml&desc=d&config_tags=x,y&appName=shop",
            content,
        )
        .await?;
    }
    publish(admin, "tenant=dev&group=G&dataId=app&betaIps=10.0.0.1", "a: beta").await?;
    publish(admin, "tenant=dev&group=G&dataId=app&tag=blue", "a: blue").await?;
    admin.write("app", "a=1").await?;
    admin.write("gone", "g=1").await?;
    admin.remove("gone").await?;
    user(admin, "reader", &[("r", "dev:G:*")]).await.map(drop)
}

pub async fn all_of(admin: &Http) -> Result<Value> {
    let mut answers = serde_json::Map::new();
    for path in [
        "/v1/cs/configs?search=blur&tenant=*&group=&dataId=",
        "/v1/cs/configs?tenant=dev&group=G&dataId=app&show=all",
        "/v1/cs/configs?tenant=dev&group=G&dataId=app&beta=true",
        "/v2/cs/config?tenant=dev&group=G&dataId=app&tag=blue",
        "/v2/cs/history/list?tenant=dev&group=G&dataId=app",
        "/v2/cs/history/list?group=G&dataId=gone",
        "/v1/console/namespaces",
        "/v1/cs/capacity?tenant=dev",
        "/v1/auth/users",
        "/v1/auth/roles",
        "/v1/auth/permissions",
    ] {
        answers.insert(path.into(), serde_json::from_str(&admin.get(&format!("/nacos{path}")).await?.ok()?)?);
    }
    let removal =
        answers["/v2/cs/history/list?group=G&dataId=gone"]["data"]["pageItems"][0]["id"].as_str().unwrap();
    let path = format!("/nacos/v1/cs/history?group=G&dataId=gone&nid={removal}");
    answers.insert("the removed content".into(), serde_json::from_str(&admin.get(&path).await?.ok()?)?);
    Ok(answers.into())
}
