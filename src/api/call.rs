//! What the handlers are given.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::problem::Problem;
use crate::domain::Caller;
use crate::doors::{ClientAddress, credentials};
use crate::service::Service;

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
    pub service: Arc<Service>,
    pub caller: Caller,
    pub parameters: P,
}

impl<P: DeserializeOwned> FromRequestParts<Arc<Service>> for Call<P> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let headers = &request.headers;
        let has_body = headers.contains_key(TRANSFER_ENCODING)
            || headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0");
        if has_body && !super::streams_body(request.uri.path()) {
            return Err(Problem::bad_request("this route takes no body; put the parameters in the URL"));
        }
        Ok(Self {
            service: service.clone(),
            caller: caller(request, &HashMap::new()),
            parameters: parameters(request)?,
        })
    }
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
