use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, ClientBuilder, Identity, Method, RequestBuilder};
use serde_json::Value;

use crate::authority::IssuedCert;
use crate::config::GROUP;
use crate::naming::{InstanceList, PROVIDER_IP};
use crate::wait::{WAIT_TIMEOUT, eventually};

const CONFIGS: &str = "/nacos/v1/cs/configs";

/// An HTTP client of one node.
#[derive(Clone)]
pub struct Http {
    client: reqwest::Client,
    base: String,
    /// Sent with each request.
    pub token: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
    pub headers: HeaderMap,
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
        let client = builder().build().expect("a client with no certificates has nothing to fail on");
        Self { client, base: format!("http://{address}"), token: None }
    }

    /// A client that trusts `authority`, and presents the certificate `own` if given.
    pub fn over_tls(address: SocketAddr, authority: &Path, own: Option<&IssuedCert>) -> Result<Self> {
        let mut client = builder().add_root_certificate(Certificate::from_pem(&fs::read(authority)?)?);
        if let Some(IssuedCert { certificate, key, .. }) = own {
            client = client.identity(Identity::from_pem(&[fs::read(certificate)?, fs::read(key)?].concat())?);
        }
        Ok(Self { client: client.build()?, base: format!("https://{address}"), token: None })
    }

    /// Calls from another address of this machine.
    pub fn calling_from(&self, own: IpAddr) -> Result<Self> {
        Ok(Self { client: builder().local_address(own).build()?, ..self.clone() })
    }

    pub async fn try_login(&self, user: &str, password: &str) -> Result<Reply> {
        Reply::to(
            self.request("POST", "/nacos/v1/auth/login").form(&[("username", user), ("password", password)]),
        )
        .await
    }

    pub async fn logged_in(&self, user: &str, password: &str) -> Result<Self> {
        let answer: Value = serde_json::from_str(&self.try_login(user, password).await?.ok()?)?;
        Ok(Self {
            token: Some(answer["accessToken"].as_str().context("there is no token")?.into()),
            ..self.clone()
        })
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).expect("callers name a method");
        self.token
            .iter()
            .fold(self.client.request(method, format!("{}{path}", self.base)), RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        Reply::to(self.request("GET", path)).await
    }

    /// A request for one config, to which the caller can add parameters.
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
        expect_true(self.publish(data_id, content).await?)
    }

    /// A removal that must succeed.
    pub async fn remove(&self, data_id: &str) -> Result<()> {
        expect_true(Reply::to(self.config("DELETE", data_id)).await?)
    }

    /// A request to a v1 route of service discovery, to which the caller can add parameters.
    pub fn service(&self, method: &str, path: &str, service: &str) -> RequestBuilder {
        self.request(method, &format!("/nacos/v1/ns{path}"))
            .query(&[("serviceName", format!("{GROUP}@@{service}"))])
    }

    /// The same for a route at or under `/instance`.
    pub fn instance(&self, method: &str, path: &str, service: &str, port: u16) -> RequestBuilder {
        self.service(method, &format!("/instance{path}"), service)
            .query(&[("ip", PROVIDER_IP), ("port", &port.to_string())])
    }

    /// A registration that must succeed.
    pub async fn register(&self, service: &str, port: u16, fields: &[(&str, &str)]) -> Result<()> {
        Reply::to(self.instance("POST", "", service, port).form(fields)).await?.ok().map(drop)
    }

    /// A light beat.
    pub async fn beat(&self, service: &str, port: u16) -> Result<Reply> {
        Reply::to(self.instance("PUT", "/beat", service, port)).await
    }

    pub async fn query_instances(&self, service: &str) -> Result<Reply> {
        Reply::to(self.service("GET", "/instance/list", service)).await
    }

    /// A query that must get a fresh answer.
    pub async fn instances(&self, service: &str) -> Result<InstanceList> {
        let reply = self.query_instances(service).await?;
        ensure!(!reply.is_stale(), "the answer is marked stale");
        Ok(serde_json::from_str(&reply.ok()?)?)
    }

    /// Waits until exactly the instances with these ports are healthy.
    pub async fn await_ports(&self, service: &str, ports: &[u16]) -> Result<()> {
        eventually("a list of instances", async || {
            let listed = self.instances(service).await?.healthy_ports();
            ensure!(listed == ports, "{service} has the ports {listed:?}, and not {ports:?}");
            Ok(())
        })
        .await
    }

    pub async fn cluster(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.get("/api/v1/cluster").await?.ok()?)?)
    }

    /// The value of a series. `series` includes its labels, but not the `raftconf_` prefix.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        self.any_metric(&format!("raftconf_{series}")).await
    }

    pub async fn any_metric(&self, series: &str) -> Result<f64> {
        let (text, start) = (self.get("/metrics").await?.ok()?, format!("{series} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&start));
        Ok(value.with_context(|| format!("there is no metric {series}"))?.parse()?)
    }

    /// How many times a peer has become unreachable, foreign or incompatible.
    pub async fn peer_errors(&self) -> Result<f64> {
        self.any_metric(r#"nacos_exception_total{module="config",name="unhealth"}"#).await
    }

    pub async fn wait_for_metric(&self, series: &str, wanted: impl Fn(f64) -> bool) -> Result<()> {
        eventually(series, async || {
            let value = self.metric(series).await?;
            ensure!(wanted(value), "it is {value}");
            Ok(())
        })
        .await
    }
}

/// The client closes an idle connection well before the node does, so that no call races with that close.
fn builder() -> ClientBuilder {
    let builder = reqwest::Client::builder().use_rustls_tls().no_proxy().tls_built_in_root_certs(false);
    builder.timeout(WAIT_TIMEOUT).pool_idle_timeout(WAIT_TIMEOUT / 4)
}

fn expect_true(reply: Reply) -> Result<()> {
    let body = reply.ok()?;
    ensure!(body == "true", "the body is {body:?}");
    Ok(())
}
