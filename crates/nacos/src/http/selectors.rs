//! In v1 several operations share a path, and a parameter selects one.

use super::call::Call;
use super::error::{ErrorKind, HttpError, HttpResult};
use super::{accounts, configs, history, namespaces, search, transfer};
use crate::parameters::Parameters;

const CONFIG_SELECTORS: [&str; 8] =
    ["show", "search", "beta", "export", "exportV2", "import", "clone", "delType"];

pub async fn get_configs(call: Call) -> HttpResult {
    if call.is("show", "all") {
        configs::describe(call).await
    } else if call.is("search", "accurate") || call.is("search", "blur") {
        search::with_content(call).await
    } else if call.is("beta", "true") {
        configs::describe_beta(call).await
    } else if call.is("export", "true") || call.is("exportV2", "true") {
        transfer::export(call).await
    } else {
        configs::get(reject_unmatched_selectors(call)?).await
    }
}

pub async fn post_configs(call: Call) -> HttpResult {
    if call.is("import", "true") {
        transfer::import(call).await
    } else if call.is("clone", "true") {
        transfer::clone(call).await
    } else {
        publish(call).await
    }
}

pub async fn delete_configs(call: Call) -> HttpResult {
    if call.is("delType", "ids") {
        configs::remove_by_id(call).await
    } else if call.is("beta", "true") {
        configs::stop_beta(call).await
    } else {
        remove(call).await
    }
}

/// Used in every version, as callers also send the v1 selectors to later routes.
pub async fn publish(call: Call) -> HttpResult {
    configs::publish(reject_unmatched_selectors(call)?).await
}

pub async fn remove(call: Call) -> HttpResult {
    configs::remove(reject_unmatched_selectors(call)?).await
}

pub async fn get_history(call: Call) -> HttpResult {
    if call.is("search", "accurate") { history::list(call).await } else { history::get(call).await }
}

pub async fn get_namespaces(call: Call) -> HttpResult {
    if call.is("show", "all") {
        namespaces::get(call).await
    } else if call.is("checkNamespaceIdExist", "true") {
        namespaces::check(call).await
    } else {
        namespaces::list(call).await
    }
}

/// Nacos 2.0 callers list permissions without `search`, so `resource` is what selects the check.
pub async fn get_permissions(call: Call) -> HttpResult {
    if call.non_blank("resource").is_some() && call.non_blank("search").is_none() {
        accounts::is_granted(call).await
    } else {
        accounts::grants(call).await
    }
}

/// Refuses a selector that matched no operation, so that a typo such as `beta=1` cannot remove the config.
/// `beta` is allowed with `betaIps`, because the Nacos console sends both to publish a beta.
fn reject_unmatched_selectors(call: Call) -> Result<Call, HttpError> {
    let is_unmatched = |name: &&str| {
        call.non_blank(name).is_some()
            && !call.is(name, "false")
            && !(*name == "beta" && call.non_blank("betaIps").is_some())
    };
    match CONFIG_SELECTORS.into_iter().find(is_unmatched) {
        Some(name) => Err(ErrorKind::INVALID.with_cause(format_args!(
            "{name}={:.40} selects no operation with this route and method; correct it, or leave it out",
            call.text(name)
        ))),
        None => Ok(call),
    }
}
