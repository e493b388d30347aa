use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use crate::{GROUP, PATIENCE, eventually};

const CONFIGS: &str = "/nacos/v1/cs/configs";

#[derive(Clone)]
pub struct Http {
    client: reqwest::Client,
    address: SocketAddr,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
    headers: HeaderMap,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        // Not `text()`, which drops a byte order mark.
        Ok(Self { status, headers, body: String::from_utf8(response.bytes().await?.into())? })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_stale(&self) -> bool {
        self.header("raftconf-stale") == Some("true")
    }

    /// The body of a 200.
    pub fn ok(self) -> Result<String> {
        ensure!(self.status == 200, "HTTP {}: {}", self.status, self.body.trim_end());
        Ok(self.body)
    }
}

impl Http {
    pub fn new(address: SocketAddr) -> Self {
        let client =
            reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(PATIENCE).build();
        Self { client: client.expect("a client with no TLS has nothing to fail on"), address }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).expect("callers name a method");
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        Reply::to(self.request("GET", path)).await
    }

    /// A request about one config, to be added to.
    pub fn config(&self, method: &str, data_id: &str) -> RequestBuilder {
        self.request(method, CONFIGS).query(&[("dataId", data_id), ("group", GROUP)])
    }

    pub async fn query(&self, data_id: &str) -> Result<Reply> {
        Reply::to(self.config("GET", data_id)).await
    }

    pub async fn publish(&self, data_id: &str, content: &str) -> Result<Reply> {
        Reply::to(self.config("POST", data_id).form(&[("content", content)])).await
    }

    /// A query that must get a fresh answer.
    pub async fn read(&self, data_id: &str) -> Result<Option<String>> {
        match self.query(data_id).await? {
            reply if reply.status == 404 => Ok(None),
            reply => {
                ensure!(!reply.is_stale(), "the answer is marked stale");
                reply.ok().map(Some)
            }
        }
    }

    /// A publish that must succeed.
    pub async fn write(&self, data_id: &str, content: &str) -> Result<()> {
        said_true(self.publish(data_id, content).await?)
    }

    /// A removal that must succeed.
    pub async fn remove(&self, data_id: &str) -> Result<()> {
        said_true(Reply::to(self.config("DELETE", data_id)).await?)
    }

    pub async fn cluster(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.get("/api/v1/cluster").await?.ok()?)?)
    }

    /// `series` has its labels, and no `raftconf_` prefix.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let (text, start) = (self.get("/metrics").await?.ok()?, format!("raftconf_{series} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&start));
        Ok(value.with_context(|| format!("there is no metric {series}"))?.parse()?)
    }

    pub async fn metric_becomes(&self, series: &str, wanted: impl Fn(f64) -> bool) -> Result<()> {
        eventually(series, async || {
            let value = self.metric(series).await?;
            ensure!(wanted(value), "it is {value}");
            Ok(())
        })
        .await
    }
}

fn said_true(reply: Reply) -> Result<()> {
    let body = reply.ok()?;
    ensure!(body == "true", "the body is {body:?}");
    Ok(())
}
