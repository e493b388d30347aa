//! What the handlers are given, and how they give a large answer.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract;
use axum::extract::{FromRequest, FromRequestParts, Query};
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::response::Response;
use base::blocking;
use gateway::{ClientAddress, credentials, json_response};
use model::auth::Caller;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use service::Services;

use super::problem::Problem;

/// About what an item of a list takes in JSON, besides its content.
const ITEM_BYTES: usize = 512;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// For a route that only reads, and takes credentials wherever Nacos does.
pub struct Asker(pub Caller);

impl<S: Sync> FromRequestParts<S> for Asker {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(caller(request, &parameters(request)?)))
    }
}

/// For a route that must not overlook a parameter, such as a `dry_run` that is misspelt or misplaced.
pub struct Call<P> {
    pub services: Arc<Services>,
    pub caller: Caller,
    pub parameters: P,
}

impl<P: DeserializeOwned> FromRequestParts<Arc<Services>> for Call<P> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, services: &Arc<Services>) -> Result<Self, Problem> {
        let headers = &request.headers;
        let has_body = headers.contains_key(TRANSFER_ENCODING)
            || headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0");
        if has_body && !super::streams_body(&format!("/api/v1{}", request.uri.path())) {
            return Err(Problem::bad_request("this route takes no body; put the parameters in the URL"));
        }
        Ok(Self {
            services: services.clone(),
            caller: caller(request, &HashMap::new()),
            parameters: parameters(request)?,
        })
    }
}

/// A call that had a body.
pub struct Request {
    pub services: Arc<Services>,
    pub caller: Caller,
    /// The length of the body.
    pub bytes: usize,
}

/// For a route that takes parameters and a file.
pub struct Uploaded<P>(pub Request, pub P, pub Bytes);

impl<P: DeserializeOwned + Send> FromRequest<Arc<Services>> for Uploaded<P> {
    type Rejection = Problem;

    async fn from_request(request: extract::Request, services: &Arc<Services>) -> Result<Self, Problem> {
        let (head, body) = request.into_parts();
        let (caller, parameters) = (caller(&head, &HashMap::new()), parameters(&head)?);
        // The door has read and bounded it.
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(Problem::bad_request)?;
        Ok(Self(Request { services: services.clone(), caller, bytes: body.len() }, parameters, body))
    }
}

/// For a route that takes JSON, and no parameters.
pub struct Posted<B>(pub Request, pub B);

impl<B: DeserializeOwned + Send + 'static> FromRequest<Arc<Services>> for Posted<B> {
    type Rejection = Problem;

    async fn from_request(request: extract::Request, services: &Arc<Services>) -> Result<Self, Problem> {
        let Uploaded(call, Nothing {}, body) = Uploaded::from_request(request, services).await?;
        if blocking::is_large(body.len()) {
            services.authorizer.check_user(&call.caller).await?;
        }
        let parsed = blocking::sized(body.len(), move || serde_json::from_slice(&body)).await;
        let unfit = |error: serde_json::Error| {
            Problem::bad_request(format_args!(
                "the body is not the JSON that this route takes: {:.500}",
                error.to_string()
            ))
        };
        Ok(Self(call, parsed.map_err(unfit)?))
    }
}

/// Builds an answer that may be large.
pub async fn sized<T: Serialize>(
    items: usize,
    content_bytes: u64,
    build: impl FnOnce() -> T + Send + 'static,
) -> Response {
    blocking::sized(cost(items, content_bytes), || json_response(&build())).await
}

pub fn cost(items: usize, content_bytes: u64) -> usize {
    items * ITEM_BYTES + content_bytes as usize
}

fn parameters<P: DeserializeOwned>(request: &Parts) -> Result<P, Problem> {
    Ok(Query::try_from_uri(&request.uri).map_err(|error| Problem::bad_request(error.body_text()))?.0)
}

fn caller(request: &Parts, parameters: &HashMap<String, String>) -> Caller {
    let ClientAddress(address) = *request.extensions.get().expect("the door adds it");
    Caller {
        address,
        labels: Arc::default(),
        tag: None,
        credentials: credentials(&request.headers, parameters),
    }
}
