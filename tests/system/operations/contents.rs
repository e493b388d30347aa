//! Fills a cluster with each kind of data of command version 3, and compares what its routes return.

use anyhow::{Context, Result, ensure};
use harness::{Http, Reply};
use serde_json::{Map, Value, json};

use crate::access::user;
use crate::archives::zipped;
use crate::call::call;
use crate::releases::ok;

/// The response to each query. A query is a path that starts with `/api/v1`, or else a path below `/nacos`.
pub type Responses = Map<String, Value>;

/// The only query that takes two calls.
const REMOVED_CONTENT: &str = "the removed content";
const HISTORY_OF_REMOVED: &str = "/v2/cs/history/list?group=G&dataId=gone";

const QUERIES: &[&str] = &[
    "/v1/cs/configs?search=blur&tenant=*&group=&dataId=&pageSize=100",
    "/v1/cs/configs?tenant=dev&group=G&dataId=app&show=all",
    "/v1/cs/configs?tenant=dev&group=G&dataId=app&beta=true",
    "/v2/cs/config?tenant=dev&group=G&dataId=app&tag=blue",
    "/v2/cs/history/list?tenant=dev&group=G&dataId=app",
    HISTORY_OF_REMOVED,
    REMOVED_CONTENT,
    "/v1/console/namespaces",
    "/v1/cs/capacity?tenant=dev",
    "/v1/auth/users",
    "/v1/auth/roles",
    "/v1/auth/permissions",
    "/api/v1/namespaces",
    "/api/v1/config?key=prod/G/text&variant=canary",
    "/api/v1/history?key=prod/G/json",
];

const OF_EACH_TYPE: [(&str, &str); 7] = [
    ("text", "t"),
    ("json", "{}"),
    ("xml", "<x/>"),
    ("yaml", "y: 1"),
    ("html", "<p>"),
    ("properties", "p=1"),
    ("toml", "t = 1"),
];

/// Fills the cluster through `admin`, which must be logged in. Returns a user who may read `dev`, and write
/// only `prod/G/text`.
pub async fn fill(admin: &Http) -> Result<Http> {
    fill_as_nacos(admin).await?;
    fill_with_releases(admin).await?;
    prepare_a_chunked_write(admin).await?;
    user(admin, "reader", &[("r", "dev:G:*"), ("rw", "prod:G:config/text")]).await
}

async fn fill_as_nacos(admin: &Http) -> Result<()> {
    let app = "tenant=dev&group=G&dataId=app";
    let publish = async |query: &str, content: &str| {
        call(admin, format!("POST /v1/cs/configs?{query}")).form(&[("content", content)]).succeeds().await
    };
    call(admin, "POST /v1/console/namespaces?customNamespaceId=dev&namespaceName=dev").succeeds().await?;
    call(admin, "POST /v1/cs/capacity?tenant=dev&quota=50&maxSize=1000").succeeds().await?;
    for content in ["a: 1", "\u{feff}名: 2\r\n"] {
        let details = "type=yaml&desc=d&config_tags=x,y&appName=shop&use=u&effect=e&schema=s";
        publish(&format!("{app}&{details}"), content).await?;
    }
    publish(&format!("{app}&betaIps=10.0.0.1"), "a: beta").await?;
    publish(&format!("{app}&tag=blue"), "a: blue").await?;
    publish("tenant=dev&group=G&dataId=cipher-db&encryptedDataKey=a2V5", "c2VjcmV0").await?;
    admin.write("app", "a=1").await?;
    admin.write("gone", "g=1").await?;
    admin.remove("gone").await
}

async fn fill_with_releases(admin: &Http) -> Result<()> {
    ok(admin, "POST /namespaces?id=prod&name=Production&description=d", Value::Null).await?;
    ok(admin, "PUT /namespaces/validation?id=prod&enabled=true", Value::Null).await?;
    let changes = OF_EACH_TYPE
        .map(|(name, content)| json!({"key": format!("prod/G/{name}"), "type": name, "content": content}));
    ok(admin, "POST /releases", json!({"changes": changes, "author": "ci", "message": "m"})).await?;

    let start =
        |key| json!({"key": key, "content": "[]", "audience": {"labels": ["zone=a", "app=b"], "percent": 5}});
    let json = || json!({"key": "prod/G/json"});
    for (step, body) in [
        ("canary", start("prod/G/json")),
        ("canary/abort", json()),
        ("canary", start("prod/G/json")),
        ("canary/promote", json()),
        ("rollback", json()),
        ("canary", start("prod/G/text")),
        ("canary/widen", json!({"key": "prod/G/text", "audience": {"percent": 20}})),
    ] {
        ok(admin, &format!("POST /{step}"), body).await?;
    }
    Ok(())
}

/// The quota rejects this import at its commit, so its chunks are in the log but a backup stays small.
async fn prepare_a_chunked_write(admin: &Http) -> Result<()> {
    let archive = zipped(["G/a", "G/b"].map(|name| (name, half_of_a_chunked_write())))?;
    let reply = Reply::to(admin.request("POST", "/api/v1/import?namespace=dev").body(archive)).await?;
    ensure!(reply.status == 409, "{reply:?}");
    Ok(())
}

/// A write of two such contents is too large for one log entry.
pub fn half_of_a_chunked_write() -> String {
    "x".repeat(600_000)
}

pub async fn query_all(admin: &Http) -> Result<Responses> {
    let mut responses = Responses::new();
    for &query in QUERIES {
        responses.insert(query.into(), run_query(admin, query).await?);
    }
    Ok(responses)
}

/// Repeats the queries, and expects the same responses. A later release may add fields to `/api/v1`, but none
/// to Nacos's routes.
pub async fn assert_unchanged(admin: &Http, expected: &Responses) -> Result<()> {
    for (query, expected) in expected {
        let found = run_query(admin, query).await?;
        let is_same = if is_native_api(query) { includes(&found, expected) } else { found == *expected };
        ensure!(is_same, "{query} was {expected:#}\nand is {found:#}");
    }
    Ok(())
}

fn is_native_api(query: &str) -> bool {
    query.starts_with("/api/v1/")
}

async fn run_query(admin: &Http, query: &str) -> Result<Value> {
    let get = async |path: &str| {
        let body =
            admin.get(&format!("{}{path}", if is_native_api(path) { "" } else { "/nacos" })).await?.ok();
        anyhow::Ok(serde_json::from_str::<Value>(&body.with_context(|| path.to_owned())?)?)
    };
    if query == REMOVED_CONTENT {
        let history = get(HISTORY_OF_REMOVED).await?;
        let removal = history["data"]["pageItems"][0]["id"].as_str().context("there is no removal")?;
        return get(&format!("/v1/cs/history?group=G&dataId=gone&nid={removal}")).await;
    }
    let mut response = get(query).await?;
    // A restore gives each config a new revision.
    response.as_object_mut().and_then(|fields| fields.remove("revision"));
    // The default namespace comes first, and its description is not stored.
    if query == "/v1/console/namespaces" {
        response["data"][0]["namespaceDesc"] = Value::Null;
    }
    Ok(response)
}

fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(name, value)| found.get(name).is_some_and(|found| includes(found, value)))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| includes(a, b))
        }
        _ => found == expected,
    }
}
