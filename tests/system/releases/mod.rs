//! Changing configs safely, through `/api/v1` and through the commands.

mod atomic;
mod canaries;
mod commands;
mod description;
pub mod feed;
mod folders;
mod guides;
mod merging;
mod rollback;
mod rollout;
mod slips;
mod validation;

use anyhow::{Context, Result, ensure};
use harness::{Http, Reply};
use serde_json::{Value, json};

/// The status and the JSON. `line` is a method and a path below `/api/v1`, and a null body is none.
pub async fn api(http: &Http, line: &str, body: Value) -> Result<(u16, Value)> {
    let (method, path) = line.split_once(' ').context("a method and a path")?;
    let request = http.request(method, &format!("/api/v1{path}"));
    let reply = Reply::to(if body.is_null() { request } else { request.body(body.to_string()) }).await?;
    Ok((reply.status, serde_json::from_str(&reply.body).with_context(|| format!("{line}: {reply:?}"))?))
}

pub async fn ok(http: &Http, line: &str, body: Value) -> Result<Value> {
    let (status, answer) = api(http, line, body).await?;
    ensure!(status == 200, "{line}: {status} {answer}");
    Ok(answer)
}

pub async fn get(http: &Http, path: &str) -> Result<Value> {
    ok(http, &format!("GET {path}"), Value::Null).await
}

async fn refused(http: &Http, line: &str, body: Value, (status, words): (u16, &str)) -> Result<Value> {
    let (found, answer) = api(http, line, body).await?;
    let says = answer["error"].as_str().is_some_and(|error| error.contains(words));
    ensure!(found == status && says, "{line}: {found} {answer}");
    Ok(answer)
}

/// In the namespace and the group that the other clients here use.
pub fn key(data_id: &str) -> String {
    format!("public/G/{data_id}")
}

fn put(data_id: &str, content: &str) -> Value {
    json!({"key": key(data_id), "content": content})
}

fn remove(data_id: &str) -> Value {
    json!({"key": key(data_id), "remove": true})
}

/// Returns its revision.
pub async fn release(http: &Http, changes: impl IntoIterator<Item = Value>) -> Result<u64> {
    let answer = ok(http, "POST /releases", json!({"changes": Vec::from_iter(changes)})).await?;
    answer["revision"].as_u64().context("there is no revision")
}

/// The content of each, by one batch read, or null.
async fn contents<const N: usize>(http: &Http, data_ids: [&str; N]) -> Result<Value> {
    let batch = ok(http, "POST /read", json!({"keys": data_ids.map(key).to_vec()})).await?;
    let configs = batch["configs"].as_array().context("there are no configs")?;
    let content =
        |data_id| Some(configs.iter().find(|config| config["key"] == key(data_id))?["content"].clone());
    Ok(data_ids.into_iter().map(content).collect())
}
