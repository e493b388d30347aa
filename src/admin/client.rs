//! Calls to `/api/v1`, on the first node that can serve them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Certificate, Identity, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;

use crate::api::shapes::Failure;
use crate::server_list::ServerList;
use crate::terminal::printable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Above all that a node may wait for, in a call whose work does not grow with the data.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connection {
    pub servers: ServerList,
    pub user: String,
    pub password: Option<String>,
    pub authority: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

pub struct Client {
    http: reqwest::Client,
    connection: Connection,
    /// The one that answered last.
    node: AtomicUsize,
}

/// Whether a call may be made again when it is unknown what became of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Safe,
    Never,
}

impl Client {
    pub fn new(connection: Connection) -> Result<Self> {
        let read = crate::tls::read_pem;
        // A redirect or a proxy would take the password elsewhere.
        let mut http =
            reqwest::Client::builder().use_rustls_tls().redirect(redirect::Policy::none()).no_proxy();
        if let Some(path) = &connection.authority {
            let roots = Certificate::from_pem_bundle(&read(path)?).ok().filter(|roots| !roots.is_empty());
            let roots =
                roots.with_context(|| format!("--ca {} holds no certificate in PEM", path.display()))?;
            http = roots.into_iter().fold(http, reqwest::ClientBuilder::add_root_certificate);
        }
        if let Some((certificate, key)) = &connection.identity {
            let both = [read(certificate)?, read(key)?].join(&b'\n');
            http = http.identity(
                Identity::from_pem(&both)
                    .context("--cert and --key must be a certificate and its key in PEM")?,
            );
        }
        Ok(Self {
            http: http.connect_timeout(CONNECT_TIMEOUT).build()?,
            connection,
            node: AtomicUsize::new(0),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(Method::GET, path, Repeat::Safe, |request| request.timeout(CALL_TIMEOUT)).await
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        repeat: Repeat,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let body = self.send(method, path, repeat, fill).await?.bytes().await.map_err(describe)?;
        serde_json::from_slice(&body).context("the answer is not that of raftconf; check --server")
    }

    /// Returns a response that reports success.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        repeat: Repeat,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let Connection { servers, user, password, .. } = &self.connection;
        let (first, mut causes) = (self.node.load(Ordering::Relaxed), Vec::new());
        let mut is_any_there = false;
        for node in first..first + servers.len() {
            let server = servers.nth(node).trim_end_matches("/nacos");
            let request = fill(self.http.request(method.clone(), format!("{server}/api/v1{path}")));
            let request =
                password.iter().fold(request, |request, password| request.basic_auth(user, Some(password)));
            let cause = match request.send().await {
                Ok(response) if response.status().is_success() => {
                    self.node.store(node, Ordering::Relaxed);
                    return Ok(response);
                }
                Ok(response) if response.status() == StatusCode::SERVICE_UNAVAILABLE => {
                    is_any_there = true;
                    self.cause_of(response).await
                }
                Ok(response) => bail!("{}", self.cause_of(response).await),
                Err(error) if error.is_connect() || repeat == Repeat::Safe => {
                    format!("{:#}", describe(error))
                }
                Err(error) => {
                    return Err(describe(error)
                        .context(format!("{server} gave no answer, and the change may still take effect")));
                }
            };
            causes.push(format!("{server}: {cause}"));
        }
        let advice = if is_any_there { "" } else { "; check --server or RAFTCONF_SERVER" };
        bail!("no node could serve the call{advice}\n  {}", causes.join("\n  "))
    }

    async fn cause_of(&self, response: Response) -> String {
        let (status, body) = (response.status(), response.text().await.unwrap_or_default());
        let cause = match serde_json::from_str(&body) {
            Ok(Failure { .. }) if status == StatusCode::FORBIDDEN && self.connection.password.is_none() => {
                "this cluster asks for a login; set RAFTCONF_PASSWORD, or give --password-file".into()
            }
            Ok(Failure { error }) => error,
            Err(_) => format!("HTTP {status}: {:.300}", body.trim()),
        };
        printable(cause)
    }
}

pub fn describe(error: reqwest::Error) -> anyhow::Error {
    anyhow!("{:#}", anyhow::Error::from(error.without_url()))
}
