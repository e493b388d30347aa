//! An HTTP proxy in front of a node, which imitates another server or a failing one.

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

pub enum Action {
    Pass,
    /// Forwards the request with this path and query instead.
    Rewrite(String),
    /// Forwards the request to this node instead.
    ForwardTo(Http),
    Respond(u16, String),
    /// Forwards the request, and edits the JSON of the response.
    Edit(fn(&mut Value)),
}

type Handler = Box<dyn FnMut(&Parts, &Bytes) -> Action + Send>;

pub struct Proxy {
    pub address: SocketAddr,
    handler: Arc<Mutex<Handler>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Proxy {
    pub async fn in_front_of(node: Http) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let handler = Arc::new(Mutex::new(Box::new(|_: &Parts, _: &Bytes| Action::Pass) as Handler));
        let (address, shared) = (listener.local_addr()?, handler.clone());
        let routes = axum::Router::new().fallback(move |request: Request| async move {
            relay(&node, &shared, request)
                .await
                .map_err(|error| (axum::http::StatusCode::BAD_GATEWAY, error.to_string()))
        });
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, handler, _server: AbortOnDropHandle::new(server) })
    }

    pub fn set_handler(&self, handler: impl FnMut(&Parts, &Bytes) -> Action + Send + 'static) {
        *self.handler.lock() = Box::new(handler);
    }
}

async fn relay(node: &Http, handler: &Mutex<Handler>, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    let action = handler.lock()(&parts, &body);
    let (node, target) = match &action {
        Action::Respond(status, body) => {
            return Ok(Response::builder().status(*status).body(body.clone().into())?);
        }
        Action::Rewrite(target) => (node, target.clone()),
        Action::ForwardTo(other) => (other, parts.uri.to_string()),
        Action::Pass | Action::Edit(_) => (node, parts.uri.to_string()),
    };
    let answer =
        node.request(parts.method.as_str(), &target).headers(parts.headers).body(body).send().await?;
    let (status, headers, bytes) = (answer.status(), answer.headers().clone(), answer.bytes().await?);
    let (Action::Edit(edit), Ok(mut json)) = (action, serde_json::from_slice(&bytes)) else {
        return Ok((status, headers, Body::from(bytes)).into_response());
    };
    edit(&mut json);
    Ok((status, axum::Json(json)).into_response())
}
