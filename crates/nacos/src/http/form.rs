//! A request's query and body, as one set of parameters.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::{HeaderMap, header};
use base::blocking;
use model::BulkLimits;
use model::config::Content;
use percent_encoding::percent_decode;

use super::error::{ErrorKind, HttpError};

/// A form may escape one byte of content as three: `%00`.
const BODY_BYTES_MAX: usize = 3 * Content::BYTES_MAX + (1 << 20);
/// An archive may be uncompressed, and also holds names and metadata.
const UPLOAD_BYTES_MAX: usize = BulkLimits::BYTES_MAX as usize * 3 / 2;
const PARAMETERS_MAX: usize = 256;
/// Large enough for the ids of all configs in one bulk call.
const VALUE_BYTES_MAX: usize = 1 << 20;
const LARGE_PARAMETERS: [&str; 2] = ["content", "Listening-Configs"];
const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const UPLOAD_TYPE: &str = "multipart/form-data";
const ZIP_START: &[u8] = b"PK\x03\x04";

/// Parameters that Nacos reads from headers. They are also accepted in a form, rather than silently ignored.
const HEADER_PARAMETERS: [&str; 2] = ["casMd5", "betaIps"];

/// If a name occurs twice, the first value wins.
#[derive(Default)]
pub struct Form {
    pub values: HashMap<String, String>,
    /// The part named `file` of a multipart body.
    pub file: Option<Bytes>,
    /// The body of a clone, the one operation that takes JSON.
    pub json: Bytes,
}

impl Form {
    pub async fn read(request: Request) -> Result<Self, HttpError> {
        let mut form = Self::default();
        for name in HEADER_PARAMETERS {
            if let Some(value) = request.headers().get(name).filter(|value| !value.is_empty()) {
                form.add(name.into(), value.as_bytes().into())?;
            }
        }
        form.add_encoded(request.uri().query().unwrap_or_default().as_bytes())?;

        let media_type = media_type(request.headers());
        if media_type == UPLOAD_TYPE {
            return form.add_parts(request).await;
        }

        let is_clone = request.uri().path().ends_with("/clone")
            || form.values.get("clone").is_some_and(|v| v != "false");
        let body = Bytes::from_request(request, &())
            .await
            .map_err(|e| ErrorKind::INVALID.with_cause(e.body_text()))?;
        if body.starts_with(ZIP_START) {
            Err(ErrorKind::INVALID.with_cause(
                "the body is a ZIP file; send it as the part \"file\" of a multipart form, as \
                 curl -F file=@x.zip does",
            ))
        } else if is_clone {
            Ok(Self { json: body, ..form })
        } else if body.is_empty() || media_type == FORM_TYPE {
            blocking::sized(body.len(), move || form.add_encoded(&body).map(|()| form)).await
        } else {
            Err(ErrorKind::INVALID
                .with_cause(format_args!("the body must be a form, with Content-Type {FORM_TYPE}")))
        }
    }

    async fn add_parts(mut self, request: Request) -> Result<Self, HttpError> {
        let parts = Multipart::from_request(request, &()).await;
        let mut parts = parts.map_err(|e| ErrorKind::INVALID.with_cause(e.body_text()))?;
        for _ in 0..PARAMETERS_MAX {
            let Some(part) =
                parts.next_field().await.map_err(|e| ErrorKind::INVALID.with_cause(e.body_text()))?
            else {
                return Ok(self);
            };
            let name = part.name().unwrap_or_default().to_owned();
            let value = part.bytes().await.map_err(|e| ErrorKind::INVALID.with_cause(e.body_text()))?;
            if name != "file" {
                self.add(name, value.into())?;
            } else if self.file.replace(value).is_some() {
                return Err(ErrorKind::INVALID
                    .with_cause("there are two parts named file; send one archive at a time"));
            }
        }
        Err(too_many())
    }

    fn add_encoded(&mut self, encoded: &[u8]) -> Result<(), HttpError> {
        for (count, pair) in encoded.split(|&byte| byte == b'&').enumerate() {
            if count == PARAMETERS_MAX {
                return Err(too_many());
            }
            let mut halves = pair.splitn(2, |&byte| byte == b'=').map(decode);
            let name = String::from_utf8(halves.next().unwrap_or_default());
            self.add(name.map_err(|_| not_utf8("a parameter's name"))?, halves.next().unwrap_or_default())?;
        }
        Ok(())
    }

    /// Unlike form libraries, this refuses bytes that are not UTF-8 rather than replace them, which
    /// would alter content.
    fn add(&mut self, name: String, value: Vec<u8>) -> Result<(), HttpError> {
        if value.len() > VALUE_BYTES_MAX && !LARGE_PARAMETERS.contains(&name.as_str()) {
            return Err(ErrorKind::INVALID
                .with_cause(format_args!("{name:.100} has over {VALUE_BYTES_MAX} bytes; shorten it")));
        }
        let value = String::from_utf8(value).map_err(|_| not_utf8(&name))?;
        self.values.entry(name).or_insert(value);
        Ok(())
    }
}

fn decode(encoded: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

pub fn body_bytes_max(headers: &HeaderMap) -> usize {
    if media_type(headers) == UPLOAD_TYPE { UPLOAD_BYTES_MAX } else { BODY_BYTES_MAX }
}

/// The charset is ignored: the Node SDK declares GBK and sends UTF-8.
fn media_type(headers: &HeaderMap) -> String {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.and_then(|value| value.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

fn too_many() -> HttpError {
    ErrorKind::INVALID
        .with_cause(format_args!("there are over {PARAMETERS_MAX} parameters; write & in a value as %26"))
}

fn not_utf8(what: &str) -> HttpError {
    ErrorKind::INVALID
        .with_cause(format_args!("{what:.100} is not valid UTF-8; convert it to UTF-8 and send it again"))
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_forms_match_form_urlencoded_or_are_refused() {
        fuzz::run(&["dataId=a&group=G&content=a%3D1+%E9%85%8D&&flag&dataId=b"], |encoded| {
            let mut form = Form::default();
            if form.add_encoded(encoded).is_ok() {
                let mut expected: HashMap<_, _> = form_urlencoded::parse(encoded)
                    .into_owned()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .rev()
                    .collect();
                expected.remove("");
                form.values.remove("");
                assert_eq!(form.values, expected);
            }
        });
    }
}
