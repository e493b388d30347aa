use std::collections::HashMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::domain::{Credentials, Login};

/// Those of an HTTP request, in the order of Nacos. It takes each name as a parameter or as a
/// header, in any case. Basic authentication is ours, for `curl -u`.
pub fn credentials(headers: &HeaderMap, parameters: &HashMap<String, String>) -> Credentials {
    let find = |wanted: &str| {
        let parameter = parameters
            .iter()
            .filter(|(name, value)| name.eq_ignore_ascii_case(wanted) && !value.is_empty())
            .max();
        let header =
            || str::from_utf8(headers.get(wanted)?.as_bytes()).ok().filter(|value| !value.is_empty());
        parameter.map(|(_, value)| value.as_str()).or_else(header)
    };
    let scheme = |wanted: &str| {
        let (scheme, rest) = find("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case(wanted).then(|| rest.trim())
    };
    if let Some(token) = scheme("bearer").or_else(|| find("accesstoken")) {
        return Credentials::Token(token.into());
    }
    let basic =
        scheme("basic").and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    match basic
        .as_deref()
        .and_then(|both| both.split_once(':'))
        .or_else(|| find("username").zip(find("password")))
    {
        Some((user, password)) => {
            Credentials::Password(Arc::new(Login { user: user.into(), password: password.into() }))
        }
        None => Credentials::None,
    }
}
