//! Makes calls on one node's `/api/v1`, and never sends one twice.

use std::sync::Arc;

use anyhow::{Context, Result};
use harness::{GROUP, Http, Reply, md5};
use promises::operation::{ClientId, Key, NodeIndex, PARTS, Time, Value};
use promises::record::{CallRecord, Outcome};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::client::TIMEOUT;
use super::target::Target;

pub struct Api {
    pub target: Arc<Target>,
    pub http: Http,
    who: ClientId,
    node: NodeIndex,
}

impl Api {
    pub fn new(target: &Arc<Target>, who: ClientId, node: NodeIndex) -> Self {
        Self { target: target.clone(), http: Http::new(target.addresses[node.0]), who, node }
    }

    /// `expected_errors` are the statuses, besides 503, that count as a refusal. Returns `None` if no
    /// connection was made, because such a call does not belong in the history.
    pub async fn post<Body: DeserializeOwned, T>(
        &self,
        route: &str,
        body: serde_json::Value,
        expected_errors: &[u16],
        parse: impl FnOnce(Body) -> Result<T>,
    ) -> Option<Outcome<T>> {
        let request =
            self.http.request("POST", &format!("/api/v1/{route}")).header("content-type", "application/json");
        let reply = timeout(TIMEOUT, Reply::to(request.body(body.to_string()))).await;
        Some(match reply.context("no answer in time").flatten() {
            Ok(Reply { status: 200, body, .. }) => {
                let parsed = serde_json::from_str(&body).map_err(Into::into).and_then(parse);
                parsed.map_or_else(|error| Outcome::Malformed(error.to_string()), Outcome::Done)
            }
            Ok(Reply { status: 504, body, .. }) => Outcome::Unknown(body),
            Ok(Reply { status, body, .. }) if status == 503 || expected_errors.contains(&status) => {
                Outcome::Refused(body)
            }
            Ok(Reply { status, body, .. }) => Outcome::Malformed(format!("HTTP {status}: {body}")),
            Err(error) if error.downcast_ref().is_some_and(reqwest::Error::is_connect) => return None,
            Err(error) => Outcome::Unknown(error.to_string()),
        })
    }

    /// The record of a call that ends now.
    pub fn record<Call, Answer>(&self, start: Time, call: Call, answer: Answer) -> CallRecord<Call, Answer> {
        CallRecord { start, end: self.target.recorder.now(), who: self.who, node: self.node, call, answer }
    }
}

pub fn key_of(part: usize) -> String {
    format!("public/{GROUP}/{}", Key::Part(part))
}

pub fn part_of(key: &str) -> Result<usize> {
    (0..PARTS).find(|&part| key_of(part) == key).with_context(|| format!("{key} was not requested"))
}

pub fn value_of(content: &str, claimed_md5: &str) -> Result<Value> {
    let value = Value::of(content).filter(|_| md5(content) == claimed_md5);
    value.with_context(|| format!("the content {content:.40?} with the md5 {claimed_md5}"))
}
