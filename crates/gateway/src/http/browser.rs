//! Protects a node from cross-site requests and DNS rebinding by web pages in a user's browser.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, Uri, header};

use crate::rejection::Rejection;
use crate::settings::GatewaySettings;

/// A request extension for routes that check a CSRF token in each form.
#[derive(Clone, Copy)]
pub struct ChecksCsrfToken;

pub fn is_same_origin(request: &Parts) -> bool {
    let header = |name| header_text(request, name);
    match (header("sec-fetch-site"), header("origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => true,
        // A link may be followed from another site, because the linking page cannot read the response.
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
    let passes = is_same_origin(request) || may_be_proxied_form(request, settings, requires_login);
    passes.then_some(()).ok_or(Rejection::CrossOrigin)
}

/// Whether a request that looks cross-origin may be one of our own forms, sent through a proxy.
///
/// Over plain HTTP a browser sends only `Origin`, and a proxy may drop the port from `Host` or replace it
/// with the node's address. If login is required, the form's CSRF token decides. Otherwise the page must be
/// on one of our hosts, and `Host` must not show that it is on another port of that host.
fn may_be_proxied_form(request: &Parts, settings: &GatewaySettings, requires_login: bool) -> bool {
    let origin = header_text(request, "origin").and_then(|origin| origin.parse::<Uri>().ok());
    let requested = header_text(request, "host").and_then(|host| host.parse::<Authority>().ok());
    let is_ours = |host: &str| match &requested {
        Some(requested) if requested.host().eq_ignore_ascii_case(host) => requested.port().is_none(),
        _ => settings.host_names.iter().any(|own| own.eq_ignore_ascii_case(host)),
    };
    request.method == Method::POST
        && request.extensions.get::<ChecksCsrfToken>().is_some()
        && header_text(request, "sec-fetch-site").is_none()
        && origin.as_ref().and_then(Uri::host).is_some_and(|host| requires_login || is_ours(host))
}

fn header_text<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Refuses unknown host names, against DNS rebinding: a site can point its own name at this node, and its
/// pages are then same-origin.
///
/// A node that is not on loopback cannot know every name by which programs reach it, so there only browsers
/// are checked. They always send `Accept-Language`, and a page cannot prevent that.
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
