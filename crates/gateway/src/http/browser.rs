//! Keeps web pages from using a node through the browser of someone who can reach it.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, Uri, header};

use crate::rejection::Rejection;
use crate::settings::GatewaySettings;

/// In a request for a route that checks a token in each form.
#[derive(Clone, Copy)]
pub struct ChecksForms;

pub fn is_own_origin(request: &Parts) -> bool {
    let header = |name| text_of(request, name);
    match (header("sec-fetch-site"), header("origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => true,
        // Someone follows a link. The page that it was on sees nothing of the answer.
        (Some(_), _) => request.method == Method::GET && header("sec-fetch-dest") == Some("document"),
        (None, Some(origin)) => origin
            .split_once("://")
            .zip(header("host"))
            .is_some_and(|((_, from), to)| from.eq_ignore_ascii_case(to)),
    }
}

pub fn check_origin(
    request: &Parts,
    settings: &GatewaySettings,
    requires_login: bool,
) -> Result<(), Rejection> {
    let passes = is_own_origin(request) || may_be_proxied_form(request, settings, requires_login);
    passes.then_some(()).ok_or(Rejection::CrossOrigin)
}

/// Over plain HTTP a browser only names the page's origin, and a proxy may drop the port from the `Host` or
/// put in the node's. With a login, the form's token tells. With none, the page must be on a host of ours,
/// and the `Host` must not show that it is on another port of that host.
fn may_be_proxied_form(request: &Parts, settings: &GatewaySettings, requires_login: bool) -> bool {
    let origin = text_of(request, "origin").and_then(|origin| origin.parse::<Uri>().ok());
    let asked = text_of(request, "host").and_then(|host| host.parse::<Authority>().ok());
    let is_ours = |host: &str| match &asked {
        Some(asked) if asked.host().eq_ignore_ascii_case(host) => asked.port().is_none(),
        _ => settings.host_names.iter().any(|own| own.eq_ignore_ascii_case(host)),
    };
    request.method == Method::POST
        && request.extensions.get::<ChecksForms>().is_some()
        && text_of(request, "sec-fetch-site").is_none()
        && origin.as_ref().and_then(Uri::host).is_some_and(|host| requires_login || is_ours(host))
}

fn text_of<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A page's owner can point its name at this node, which makes the two one origin.
///
/// Beyond loopback, programs know a node by names that it cannot know, so only browsers are checked.
/// They always send a language, and a page cannot stop that.
pub fn check_host(headers: &HeaderMap, settings: &GatewaySettings) -> Result<(), Rejection> {
    let is_checked = settings.is_on_loopback
        || [header::ACCEPT_LANGUAGE, header::ORIGIN].iter().any(|name| headers.contains_key(name));
    let Some(host) = headers.get(header::HOST).filter(|_| is_checked) else {
        return Ok(());
    };
    let authority = Authority::try_from(host.as_bytes()).map_err(|_| Rejection::UnknownHost)?;
    let name = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
    let mut own_names = settings.host_names.iter().map(String::as_str).chain(["localhost"]);
    let is_own = name.parse::<IpAddr>().is_ok() || own_names.any(|own| own.eq_ignore_ascii_case(name));
    is_own.then_some(()).ok_or(Rejection::UnknownHost)
}
