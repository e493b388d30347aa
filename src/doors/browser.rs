//! Keeps web pages from using a node through the browser of someone who can reach it.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, header};

use super::{Refusal, Settings};

pub fn check_origin(Parts { method, headers, .. }: &Parts) -> Result<(), Refusal> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = match (header("sec-fetch-site"), header("origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => true,
        // Someone follows a link. The page that it was on sees nothing of the answer.
        (Some(_), _) => *method == Method::GET && header("sec-fetch-dest") == Some("document"),
        (None, Some(origin)) => origin
            .split_once("://")
            .zip(header("host"))
            .is_some_and(|((_, from), to)| from.eq_ignore_ascii_case(to)),
    };
    is_own.then_some(()).ok_or(Refusal::CrossOrigin)
}

/// A page's owner can point its name at this node, which makes the two one origin.
///
/// Beyond loopback, programs know a node by names that it cannot know, so only browsers are checked.
/// They always send a language, and a page cannot stop that.
pub fn check_host(headers: &HeaderMap, settings: &Settings) -> Result<(), Refusal> {
    let is_checked = settings.is_on_loopback
        || [header::ACCEPT_LANGUAGE, header::ORIGIN].iter().any(|name| headers.contains_key(name));
    let Some(host) = headers.get(header::HOST).filter(|_| is_checked) else {
        return Ok(());
    };
    let authority = Authority::try_from(host.as_bytes()).map_err(|_| Refusal::UnknownHost)?;
    let name = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
    let mut own_names = settings.host_names.iter().map(String::as_str).chain(["localhost"]);
    let is_own = name.parse::<IpAddr>().is_ok() || own_names.any(|own| own.eq_ignore_ascii_case(name));
    is_own.then_some(()).ok_or(Refusal::UnknownHost)
}
