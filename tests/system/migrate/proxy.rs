//! Stands before a node, to make it answer as another server does, or as one in trouble.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use harness::Http;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub enum Verdict {
    Pass,
    /// Passes on this path and query instead.
    Divert(String),
    /// Passes it on to this node instead.
    Elsewhere(Http),
    Answer(u16, String),
    /// Edits the JSON of the node's answer.
    Edit(fn(&mut Value)),
}

type Judge = Box<dyn FnMut(&Parts, &Bytes) -> Verdict + Send>;

pub struct Proxy {
    pub address: SocketAddr,
    judge: Arc<Mutex<Judge>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Proxy {
    pub async fn before(node: Http) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let judge = Arc::new(Mutex::new(Box::new(|_: &Parts, _: &Bytes| Verdict::Pass) as Judge));
        let (address, shared) = (listener.local_addr()?, judge.clone());
        let routes = axum::Router::new().fallback(move |request: Request| async move {
            relay(&node, &shared, request)
                .await
                .map_err(|error| (axum::http::StatusCode::BAD_GATEWAY, error.to_string()))
        });
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, judge, _server: AbortOnDropHandle::new(server) })
    }

    pub fn judge_by(&self, judge: impl FnMut(&Parts, &Bytes) -> Verdict + Send + 'static) {
        *self.judge.lock() = Box::new(judge);
    }
}

async fn relay(node: &Http, judge: &Mutex<Judge>, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    let verdict = judge.lock()(&parts, &body);
    let (node, target) = match &verdict {
        Verdict::Answer(status, body) => {
            return Ok(Response::builder().status(*status).body(body.clone().into())?);
        }
        Verdict::Divert(target) => (node, target.clone()),
        Verdict::Elsewhere(other) => (other, parts.uri.to_string()),
        Verdict::Pass | Verdict::Edit(_) => (node, parts.uri.to_string()),
    };
    let answer =
        node.request(parts.method.as_str(), &target).headers(parts.headers).body(body).send().await?;
    let (status, headers, bytes) = (answer.status(), answer.headers().clone(), answer.bytes().await?);
    let (Verdict::Edit(edit), Ok(mut json)) = (verdict, serde_json::from_slice(&bytes)) else {
        return Ok((status, headers, Body::from(bytes)).into_response());
    };
    edit(&mut json);
    Ok((status, axum::Json(json)).into_response())
}
