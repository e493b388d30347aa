//! Calls to `/api/v1`, on the first node that can serve them.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use model::auth::{ADMIN, Denied};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::certificates::Certificates;
use crate::exit::Exit;
use crate::printable::printable;
use crate::server_list::ServerList;
use crate::tokens::Tokens;
use crate::types::{Code, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// Well before a node closes it, so that no change meets a connection that is closing.
const IDLE_LIFE: Duration = Duration::from_millis(500);
const TIME_PER_MIB: Duration = Duration::from_secs(5);

/// In each 503 with which a node turns a call away before it reaches a route.
const OWN_WORDS: &str = "this node ";

/// Above all that a node may wait for, in a call whose work does not grow with the data.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connection {
    pub servers: ServerList,
    pub user: Option<String>,
    pub password: Option<String>,
    pub certificates: Certificates,
}

pub struct Client {
    http: reqwest::Client,
    connection: Connection,
    tokens: Tokens,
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
        // A proxy would take the password elsewhere.
        let http = connection.certificates.client()?.no_proxy();
        Ok(Self {
            http: http.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE_LIFE).build()?,
            tokens: if connection.password.is_some() { Tokens::default() } else { Tokens::load()? },
            connection,
            node: AtomicUsize::new(0),
        })
    }

    /// A client of other servers with the same certificates, which sends no password or token by itself.
    pub fn without_login(&self, servers: ServerList) -> Self {
        let connection =
            Connection { servers, user: None, password: None, certificates: Certificates::default() };
        Self { http: self.http.clone(), connection, tokens: Tokens::default(), node: AtomicUsize::new(0) }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Begins with the first node that is ready, so that no change is sent to one that hangs.
    pub async fn prefer_ready(&self) {
        let servers = &self.connection.servers;
        for node in (0..servers.len()).filter(|_| servers.len() > 1) {
            let probe = self.http.get(format!("{}/readyz", self.root(node))).timeout(PROBE_TIMEOUT).send();
            if probe.await.is_ok_and(|response| response.status().is_success()) {
                return self.node.store(node, Ordering::Relaxed);
            }
        }
    }

    /// Makes the next call begin with another node.
    pub fn move_on(&self) {
        self.node.fetch_add(1, Ordering::Relaxed);
    }

    /// `query` is an object, whose nulls are left out.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: Value) -> Result<T> {
        self.json(Method::GET, path, Repeat::Safe, |request| {
            with_query(request, &query).timeout(CALL_TIMEOUT)
        })
        .await
    }

    /// A change that takes no body.
    pub async fn change<T: DeserializeOwned>(&self, method: Method, path: &str, query: Value) -> Result<T> {
        self.json(method, path, Repeat::Never, |request| with_query(request, &query).timeout(CALL_TIMEOUT))
            .await
    }

    pub async fn submit<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        repeat: Repeat,
        body: &impl Serialize,
    ) -> Result<T> {
        let body = Bytes::from(serde_json::to_vec(body)?);
        let fill = |request: RequestBuilder| with_body(request, "application/json", &body);
        self.json(method, path, repeat, fill).await
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        repeat: Repeat,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let body =
            self.send(method, path, repeat, fill).await?.bytes().await.map_err(|error| match repeat {
                Repeat::Safe => {
                    Exit::Unavailable.because(format_args!("the answer broke off: {}", describe(error)))
                }
                Repeat::Never => unknown("the node", describe(error)),
            })?;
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
        let (first, mut causes) = (self.node.load(Ordering::Relaxed), Vec::new());
        let mut is_any_there = false;
        for node in first..first + self.connection.servers.len() {
            let server = self.root(node);
            let request = fill(self.http.request(method.clone(), format!("{server}/api/v1{path}")));
            let cause = match self.log_in(request, node).send().await {
                Ok(response) if response.status().is_success() => {
                    self.node.store(node, Ordering::Relaxed);
                    return Ok(response);
                }
                Ok(response) => match failure_in(response).await {
                    (Some(Exit::Unavailable), cause) => {
                        is_any_there = true;
                        cause
                    }
                    (Some(exit), cause) => return Err(exit.because(cause)),
                    (None, cause) if repeat == Repeat::Safe => cause,
                    (None, cause) => return Err(unknown(server, cause)),
                },
                Err(error) if error.is_connect() || repeat == Repeat::Safe => describe(error).to_string(),
                Err(error) => return Err(unknown(server, describe(error))),
            };
            causes.push(format!("{server}: {cause}"));
        }
        let advice = if is_any_there { "" } else { "; check --server or RAFTCONF_SERVER" };
        Err(Exit::Unavailable
            .because(format_args!("no node could serve the call{advice}\n  {}", causes.join("\n  "))))
    }

    fn root(&self, node: usize) -> &str {
        self.connection.servers.nth(node).trim_end_matches("/nacos")
    }

    fn log_in(&self, request: RequestBuilder, node: usize) -> RequestBuilder {
        let Connection { servers, user, password, .. } = &self.connection;
        match (password, self.tokens.find(servers.nth(node), user.as_deref())) {
            (Some(password), _) => request.basic_auth(self.connection.user(), Some(password)),
            (None, Some(token)) => request.bearer_auth(token),
            (None, None) => request,
        }
    }
}

impl Connection {
    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or(ADMIN)
    }
}

pub fn with_query(request: RequestBuilder, query: &Value) -> RequestBuilder {
    let given = query.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    request.query(&given.collect::<Vec<_>>())
}

/// A node takes longer over a larger change.
pub fn with_body(request: RequestBuilder, media_type: &str, body: &Bytes) -> RequestBuilder {
    let time = CALL_TIMEOUT + TIME_PER_MIB * (body.len() >> 20) as u32;
    request.header(CONTENT_TYPE, media_type).body(body.clone()).timeout(time)
}

/// There is no exit where a proxy has failed, which may have passed the call on before.
async fn failure_in(response: Response) -> (Option<Exit>, String) {
    let (status, body) = (response.status(), response.text().await.unwrap_or_default());
    let (exit, cause) = match serde_json::from_str(&body) {
        Ok(Failure { error, .. }) if error == Denied::NoCredentials.to_string() => (
            Some(Exit::Denied),
            "this cluster asks for a login; run raftconf login, or set RAFTCONF_PASSWORD".into(),
        ),
        Ok(Failure { error, code, .. }) if code != Code::Other => (Some(code.into()), error),
        _ => {
            let exit = match status {
                StatusCode::SERVICE_UNAVAILABLE if body.contains(OWN_WORDS) => Some(Exit::Unavailable),
                StatusCode::FORBIDDEN => Some(Exit::Denied),
                StatusCode::PAYLOAD_TOO_LARGE => Some(Exit::Invalid),
                _ => (!status.is_server_error()).then_some(Exit::Failed),
            };
            (exit, format!("HTTP {status}: {:.300}", body.trim()))
        }
    };
    (exit, printable(cause))
}

fn unknown(server: &str, cause: impl Display) -> anyhow::Error {
    Exit::UnknownOutcome.because(format_args!(
        "{server} gave no answer, and the change may still take effect; look before you repeat it: {cause}"
    ))
}

pub fn describe(error: reqwest::Error) -> anyhow::Error {
    anyhow!("{:#}", anyhow::Error::from(error.without_url()))
}
