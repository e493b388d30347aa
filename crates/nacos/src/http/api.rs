//! The differences between the API versions: parameter names and response envelopes.

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use gateway::json_response;
use model::config::NamespaceId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use service::Freshness;

pub const STALE_HEADER: &str = "raftconf-stale";

/// The parameters that later versions renamed. Handlers use the first name.
const RENAMED: [[&str; 2]; 6] = [
    ["tenant", "namespaceId"],
    ["group", "groupName"],
    ["config_tags", "configTags"],
    ["config_detail", "configDetail"],
    ["src_user", "srcUser"],
    ["types", "type"],
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    V1,
    V2,
    V3,
}

impl Api {
    /// Returns both names of a parameter, this version's first. Nacos itself mixes them within a version.
    pub fn parameter_names(self, name: &str) -> [&str; 2] {
        match RENAMED.into_iter().find(|[old, _]| *old == name) {
            Some([old, new]) if self == Self::V1 => [old, new],
            Some([old, new]) => [new, old],
            None => [name; 2],
        }
    }

    /// Returns a namespace id as this version writes it. Before v3 the default namespace is empty.
    pub fn namespace(self, id: &str) -> &str {
        if self != Self::V3 && id == NamespaceId::DEFAULT { "" } else { id }
    }

    /// Builds a response that has an envelope from v2 on, and none in v1.
    pub fn bare(self, data: impl Into<Value>) -> Response {
        match (self, data.into()) {
            (Self::V1, Value::Null) => ().into_response(),
            (Self::V1, data) => json_response(&data),
            (_, data) => self.wrapped(None, data),
        }
    }

    /// Builds a response that has an envelope in every version. Only v1 uses `message`.
    pub fn wrapped(self, message: Option<&str>, data: impl Into<Value>) -> Response {
        match self {
            Self::V1 => envelope(200, message, data),
            Self::V2 | Self::V3 => envelope(0, Some("success"), data),
        }
    }
}

pub fn envelope(code: u32, message: Option<&str>, data: impl Into<Value>) -> Response {
    let mut body = json!({"code": code, "message": message});
    body["data"] = data.into();
    json_response(&body)
}

/// Responses contain users' text, so browsers must not sniff them as HTML, proxies must not cache them, and
/// old Java clients must not decode them as Latin-1.
pub async fn add_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    let is_json = headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let common = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache,no-store"),
        (header::PRAGMA, "no-cache"),
        (header::EXPIRES, "Thu, 01 Jan 1970 00:00:00 GMT"),
    ];
    for (name, value) in
        common.into_iter().chain(is_json.then_some((header::CONTENT_TYPE, "application/json;charset=UTF-8")))
    {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Marks a response that was given without a read barrier.
pub fn marked(freshness: Freshness, response: Response) -> Response {
    ((freshness == Freshness::Stale).then_some([(STALE_HEADER, "true")]), response).into_response()
}

pub fn plain_text(body: impl Into<String>) -> Response {
    ([(header::CONTENT_TYPE, "text/plain;charset=UTF-8")], body.into()).into_response()
}

/// Encodes like Java's `URLEncoder`, for the characters that names may contain.
pub fn url_encoded(text: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(text, ENCODED).to_string()
}
