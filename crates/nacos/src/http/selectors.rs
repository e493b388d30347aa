//! In v1 several operations share a path, and a parameter selects one.

use super::call::Call;
use super::problem::Kind;
use super::{Answer, accounts, configs, history, namespaces, search, transfer};
use crate::parameters::Parameters;

const CONFIG_SELECTORS: [&str; 8] =
    ["show", "search", "beta", "export", "exportV2", "import", "clone", "delType"];

pub async fn get_configs(call: Call) -> Answer {
    if call.is("show", "all") {
        configs::describe(call).await
    } else if call.is("search", "accurate") || call.is("search", "blur") {
        search::with_content(call).await
    } else if call.is("beta", "true") {
        configs::describe_beta(call).await
    } else if call.is("export", "true") || call.is("exportV2", "true") {
        transfer::export(call).await
    } else {
        configs::get(selecting_nothing(call)?).await
    }
}

pub async fn post_configs(call: Call) -> Answer {
    if call.is("import", "true") {
        transfer::import(call).await
    } else if call.is("clone", "true") {
        transfer::clone(call).await
    } else {
        publish(call).await
    }
}

pub async fn delete_configs(call: Call) -> Answer {
    if call.is("delType", "ids") {
        configs::remove_by_id(call).await
    } else if call.is("beta", "true") {
        configs::stop_beta(call).await
    } else {
        remove(call).await
    }
}

/// For every version, as callers carry the selectors of v1 over.
pub async fn publish(call: Call) -> Answer {
    configs::publish(selecting_nothing(call)?).await
}

pub async fn remove(call: Call) -> Answer {
    configs::remove(selecting_nothing(call)?).await
}

pub async fn get_history(call: Call) -> Answer {
    if call.is("search", "accurate") { history::list(call).await } else { history::get(call).await }
}

pub async fn get_namespaces(call: Call) -> Answer {
    if call.is("show", "all") {
        namespaces::get(call).await
    } else if call.is("checkNamespaceIdExist", "true") {
        namespaces::check(call).await
    } else {
        namespaces::list(call).await
    }
}

/// Callers of Nacos 2.0 list without `search`, so it is the resource that tells.
pub async fn get_permissions(call: Call) -> Answer {
    if call.given("resource").is_some() && call.given("search").is_none() {
        accounts::is_granted(call).await
    } else {
        accounts::grants(call).await
    }
}

/// A slip such as `beta=1` must not remove the config. The console of Nacos publishes a beta with
/// `beta=true` besides its addresses.
fn selecting_nothing(call: Call) -> Result<Call, super::Problem> {
    let is_slip = |name: &&str| {
        call.given(name).is_some()
            && !call.is(name, "false")
            && !(*name == "beta" && call.given("betaIps").is_some())
    };
    match CONFIG_SELECTORS.into_iter().find(is_slip) {
        Some(name) => Err(Kind::INVALID.because(format_args!(
            "{name}={:.40} selects no operation with this route and method; correct it, or leave it out",
            call.text(name)
        ))),
        None => Ok(call),
    }
}
