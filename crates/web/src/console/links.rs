//! Relative links between the console's pages.

use axum::response::{IntoResponse, Redirect, Response};
use model::config::ConfigKey;

/// Builds a relative URL. Parameters with empty values are omitted.
pub fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given: Vec<_> = query.iter().filter(|(_, value)| !value.is_empty()).collect();
    match serde_urlencoded::to_string(given).unwrap_or_default() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

pub fn link_to(path: &str, key: &ConfigKey) -> String {
    link(path, &[("key", &key.to_string())])
}

/// Redirects after a successful POST, so that a reload does not repeat it. The target page shows the
/// confirmation that `outcome` names.
pub fn redirect_done(path: &str, query: &[(&str, &str)], outcome: &str) -> Response {
    Redirect::to(&link(path, &[query, &[("done", outcome)]].concat())).into_response()
}
