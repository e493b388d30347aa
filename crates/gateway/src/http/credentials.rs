//! Finds the credentials in an HTTP request.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use model::auth::{Credentials, Login};

/// Looks for each name first as a parameter and then as a header, ignoring case. `Authorization` comes last,
/// as a proxy may have added its own. Basic authentication is an addition to Nacos, for `curl -u`.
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
    let token = |token: &str| Credentials::Token(token.into());
    let password = |(user, password): (&str, &str)| {
        Credentials::Password(Arc::new(Login { user: user.into(), password: password.into() }))
    };
    let basic = || {
        let both = String::from_utf8(BASE64_STANDARD.decode(scheme("basic")?).ok()?).ok()?;
        both.split_once(':').map(password)
    };
    (find("accesstoken").map(token))
        .or_else(|| find("username").zip(find("password")).map(password))
        .or_else(|| scheme("bearer").map(token))
        .or_else(basic)
        .unwrap_or(Credentials::None)
}
