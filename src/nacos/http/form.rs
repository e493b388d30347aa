//! A request's query and form body, as one set of parameters.

use std::collections::HashMap;
use std::net::SocketAddr;

use axum::body::Bytes;
use axum::extract::{ConnectInfo, DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode;

use super::refusal;
use crate::blocking;
use crate::domain::{Caller, Content};
use crate::nacos::Failure;
use crate::nacos::writes::Parameters;

/// A form may write a byte as three: `%00`.
const BODY_BYTES_MAX: usize = 3 * Content::BYTES_MAX + (1 << 20);
const PARAMETERS_MAX: usize = 256;
const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// Parameters that Nacos takes as headers. They are honoured in a form too, not silently dropped.
const HEADER_PARAMETERS: [&str; 2] = ["casMd5", "betaIps"];

pub struct Form {
    values: HashMap<String, String>,
    peer: SocketAddr,
}

impl Form {
    pub fn take(&mut self, name: &str) -> String {
        self.values.remove(name).unwrap_or_default()
    }

    pub fn caller(&self) -> Caller {
        Caller {
            address: self.peer.ip(),
            labels: Default::default(),
            token: self.given("accessToken").map(Into::into),
        }
    }

    /// The first value of a name stands. Unlike form libraries, this refuses bytes that are not
    /// UTF-8 rather than replace them, which would alter content.
    fn add(&mut self, encoded: &[u8]) -> Result<(), Failure> {
        for (count, pair) in encoded.split(|&byte| byte == b'&').enumerate() {
            if count == PARAMETERS_MAX {
                return Err(Failure::Malformed(format!(
                    "there are over {PARAMETERS_MAX} parameters; write & in a value as %26"
                )));
            }
            let mut halves = pair.splitn(2, |&byte| byte == b'=');
            let name =
                decode(halves.next().unwrap_or_default()).ok_or_else(|| not_utf8("a parameter's name"))?;
            let value = decode(halves.next().unwrap_or_default()).ok_or_else(|| not_utf8(&name))?;
            self.values.entry(name).or_insert(value);
        }
        Ok(())
    }

    async fn fill(mut self, headers: &HeaderMap, query: &str, body: Bytes) -> Result<Self, Failure> {
        for name in HEADER_PARAMETERS {
            if let Some(value) = headers.get(name).filter(|value| !value.is_empty()) {
                self.values.insert(
                    name.into(),
                    str::from_utf8(value.as_bytes()).map_err(|_| not_utf8(name))?.into(),
                );
            }
        }
        self.add(query.as_bytes())?;
        if body.is_empty() {
            return Ok(self);
        }
        // Its charset is ignored: the Node SDK declares GBK and sends UTF-8.
        let media_type =
            headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM_TYPE)) {
            return Err(Failure::Malformed(format!(
                "the body must be a form, with Content-Type {FORM_TYPE}"
            )));
        }
        blocking::sized(body.len(), move || self.add(&body).map(|()| self)).await
    }
}

impl Parameters for Form {
    fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }
}

impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let ConnectInfo(peer) =
            ConnectInfo::from_request_parts(&mut parts, state).await.map_err(IntoResponse::into_response)?;

        let mut body = Request::new(body);
        DefaultBodyLimit::max(BODY_BYTES_MAX).apply(&mut body);
        let body = Bytes::from_request(body, state).await.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => refusal(
                status,
                &format!("the request is too large; content may have up to {} bytes", Content::BYTES_MAX),
            ),
            status => refusal(status, &rejection.body_text()),
        })?;

        let form = Self { values: HashMap::new(), peer };
        form.fill(&parts.headers, parts.uri.query().unwrap_or_default(), body)
            .await
            .map_err(IntoResponse::into_response)
    }
}

fn decode(encoded: &[u8]) -> Option<String> {
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    String::from_utf8(percent_decode(&spaced).collect()).ok()
}

fn not_utf8(what: &str) -> Failure {
    Failure::Malformed(format!("{what:.100} is not valid UTF-8; convert it to UTF-8 and send it again"))
}
