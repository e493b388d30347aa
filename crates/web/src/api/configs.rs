//! Reading configs, their history, and who has fetched them.

use std::time::Duration;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use base::blocking;
use client::types;
use client::types::{Batch, BatchRead, Config, History, Listener, Listing, Release};
use gateway::ReadOnly;
use itertools::{Either, Itertools};
use model::config::{
    ConfigEntry, ConfigKey, Content, Filter, KeyPattern, NamespaceId, Paging, Record, VariantName,
};
use model::{Counters, Revision};
use serde::Deserialize;
use service::{AtRevision, KeyState, ListenerStatus, RolloutTarget};
use utoipa::IntoParams;

use super::call::{Call, Posted, sized};
use super::problem::Problem;

const PAGE_SIZE: usize = 100;
const HISTORY_PAGE_SIZE_MAX: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// In these three, `*` stands for any text. One that is left out matches all.
    namespace: Option<String>,
    group: Option<String>,
    data_id: Option<String>,
    /// Whether the answer has the content.
    #[serde(default)]
    content: bool,
    /// From 1.
    page: Option<usize>,
    /// 100 by default. A page may have 50,000 configs and 64 MiB.
    page_size: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Version {
    #[param(example = "public/DEFAULT_GROUP/app.yaml")]
    key: String,
    /// `canary`, `beta`, or `tag_` and a tag, in place of the base content.
    variant: Option<String>,
    /// The version that this revision published, in place of the current one.
    revision: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Past {
    #[param(example = "public/DEFAULT_GROUP/app.yaml")]
    key: String,
    /// From 1.
    page: Option<usize>,
    /// 100 by default.
    #[param(maximum = 1000)]
    page_size: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Numbered {
    #[param(example = 1)]
    revision: u64,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Followed {
    /// One config. Give this, `release` or `namespace`.
    #[param(example = "public/DEFAULT_GROUP/app.yaml")]
    key: Option<String>,
    /// The configs that this revision changed.
    release: Option<u64>,
    /// All configs in it that the caller may read.
    namespace: Option<String>,
    /// Wait for up to this many seconds, and at most 60, until it is complete.
    #[serde(default)]
    wait: u64,
}

/// List configs
///
/// In key order, and only those that the caller may read.
#[utoipa::path(get, path = "/configs", params(Search), responses((status = OK, description = "One page", body = Listing)))]
pub async fn list_configs(Call { services, caller, parameters }: Call<Search>) -> Result<Response, Problem> {
    let Search { namespace, group, data_id, content, page, page_size } = parameters;
    let filter = Filter { keys: KeyPattern::parse([namespace, group, data_id])?, ..Filter::default() };
    let paging = Paging::new(page.unwrap_or(1), page_size.unwrap_or(PAGE_SIZE))?;
    let AtRevision { counters, found } = services.releases.browse(&caller, filter, paging, content).await?;
    let (count, bytes) = (found.items.len(), content_bytes(&found.items));
    Ok(sized(count, bytes, move || {
        let configs = found.items.into_iter().filter_map(|holding| show(holding, &counters).left());
        Listing { revision: counters.revision.0, total: found.total, configs: configs.collect() }
    })
    .await)
}

/// Read one version of a config
#[utoipa::path(get, path = "/config", params(Version), responses((status = OK, description = "It, with its content", body = Config)))]
pub async fn read_config(Call { services, caller, parameters }: Call<Version>) -> Result<Response, Problem> {
    let unknown = || Problem::bad_request("the variant must be canary, beta, or tag_ and a tag");
    let variant = parameters.variant.map(|name| VariantName::parse(&name).ok_or_else(unknown)).transpose()?;
    let (key, revision) = (ConfigKey::parse(&parameters.key)?, parameters.revision.map(Revision));
    let AtRevision { counters, found } = services.history.version(&caller, key, variant, revision).await?;
    let Record { key, rule, config, content } = found;
    let revision = revision.unwrap_or(counters.revision_of(&config));
    Ok(sized(1, config.bytes, move || Config::new(&key, rule.as_ref(), &config, revision, Some(content)))
        .await)
}

/// Read several configs at one revision
///
/// It never sees part of a release. It gives the base content, whoever asks.
#[utoipa::path(post, path = "/read", request_body = BatchRead, responses((status = OK, description = "What they hold", body = Batch)))]
pub async fn read_batch(Posted(call, read): Posted<BatchRead>) -> Result<Response, Problem> {
    let parse = move || read.keys.iter().map(|key| ConfigKey::parse(key)).try_collect();
    let keys = blocking::sized(call.bytes, parse).await?;
    let AtRevision { counters, found } =
        call.services.releases.read_batch(&call.caller, keys, read.content).await?;
    let answer = sized(found.len(), content_bytes(&found), move || {
        let (configs, absent) = found.into_iter().partition_map(|holding| show(holding, &counters));
        Batch { revision: counters.revision.0, configs, absent }
    });
    Ok((Extension(ReadOnly), answer.await).into_response())
}

/// List the changes to a config and its variants
#[utoipa::path(get, path = "/history", params(Past), responses((status = OK, description = "One page", body = History)))]
pub async fn list_history(Call { services, caller, parameters }: Call<Past>) -> Result<Response, Problem> {
    let Past { key, page, page_size } = parameters;
    let paging = Paging::new(page.unwrap_or(1), page_size.unwrap_or(PAGE_SIZE).min(HISTORY_PAGE_SIZE_MAX))?;
    let page = services.history.list(&caller, ConfigKey::parse(&key)?, paging).await?;
    Ok(sized(page.items.len(), 0, move || {
        let releases = page.items.into_iter().map(|event| model::config::Release::of(event, None).into());
        History { total: page.total, releases: releases.collect() }
    })
    .await)
}

/// Show what a revision changed
#[utoipa::path(get, path = "/release", params(Numbered), responses((status = OK, description = "All its changes", body = Release)))]
pub async fn read_release(call: Call<Numbered>) -> Result<Response, Problem> {
    let release = call.services.releases.released(&call.caller, Revision(call.parameters.revision)).await?;
    Ok(sized(release.changes.len(), 0, move || Release::from(release)).await)
}

/// Show which listeners have fetched which version
#[utoipa::path(get, path = "/rollout", params(Followed), responses((status = OK, description = "What all nodes report, complete or not", body = types::Rollout)))]
pub async fn read_rollout(
    Call { services, caller, parameters }: Call<Followed>,
) -> Result<Response, Problem> {
    let subject = match (parameters.key, parameters.release, parameters.namespace) {
        (Some(key), None, None) => RolloutTarget::Config(ConfigKey::parse(&key)?),
        (None, Some(revision), None) => RolloutTarget::Release(Revision(revision)),
        (None, None, Some(id)) => RolloutTarget::Namespace(NamespaceId::new(&id)?),
        _ => return Err(Problem::bad_request("give one of key, release and namespace")),
    };
    let rollout = services.rollouts.rollout(&caller, subject, Duration::from_secs(parameters.wait)).await?;
    Ok(sized(rollout.listed.len(), 0, move || types::Rollout {
        complete: rollout.is_complete(),
        revision: rollout.revision.0,
        listens: rollout.listens,
        current: rollout.current,
        canary: rollout.canary.map(|canary| types::CanaryReach {
            listens: canary.listens,
            current: canary.current,
            at_least: canary.is_lower_bound,
        }),
        unknown_key: rollout.is_key_unknown,
        silent_nodes: rollout.silent,
        listeners: rollout.listed.into_iter().map(listener).collect(),
    })
    .await)
}

fn listener(ListenerStatus { node, state, version }: ListenerStatus) -> Listener {
    let (revision, variant) = version.unzip();
    Listener {
        key: state.key.to_string(),
        current: state.is_current(),
        fetched_md5: state.held.map(|md5| md5.to_string()),
        fetched_revision: revision.map(|revision| revision.0),
        fetched_variant: variant.flatten().map(|name| name.to_string()),
        denied: state.cut_off.map(|cause| cause.to_string()),
        app: state.app,
        address: state.address,
        sdk: state.sdk,
        node,
    }
}

/// The config, or else its key.
fn show(KeyState { key, entries, content }: KeyState, counters: &Counters) -> Either<Config, String> {
    let Some(config) = entries.base() else {
        return Either::Right(key.to_string());
    };
    let variants = entries.iter().filter_map(ConfigEntry::name).map(|name| name.to_string()).collect();
    Either::Left(Config {
        variants,
        ..Config::new(&key, None, config, counters.revision_of(config), content)
    })
}

fn content_bytes(holdings: &[KeyState]) -> u64 {
    holdings.iter().filter_map(|holding| holding.content.as_ref()).map(Content::bytes).sum()
}
