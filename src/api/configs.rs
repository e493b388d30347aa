//! Reading configs, their history, and who has fetched them.

use std::time::Duration;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use itertools::{Either, Itertools};
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::{Call, Posted, sized};
use super::problem::Problem;
use super::shapes::{self, Batch, BatchRead, Config, History, Listener, Listing, Release};
use crate::domain::{
    self, ConfigKey, Counters, Edition, Filter, KeyPattern, NamespaceId, Paging, Record, Revision,
    VariantName,
};
use crate::doors::OnlyRead;
use crate::service::{Follower, Holding, Reading, Subject};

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
    /// `canary`, `beta`, or `tag_` and a tag, in place of the formal content.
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
pub async fn list_configs(Call { service, caller, parameters }: Call<Search>) -> Result<Response, Problem> {
    let Search { namespace, group, data_id, content, page, page_size } = parameters;
    let filter = Filter { keys: KeyPattern::parse([namespace, group, data_id])?, ..Filter::default() };
    let paging = Paging::new(page.unwrap_or(1), page_size.unwrap_or(PAGE_SIZE))?;
    let Reading { counters, found } = service.browse(&caller, filter, paging, content).await?;
    let (count, bytes) = (found.items.len(), content_bytes(&found.items));
    Ok(sized(count, bytes, move || {
        let configs = found.items.into_iter().filter_map(|holding| show(holding, &counters).left());
        Listing { revision: counters.revision.0, total: found.total, configs: configs.collect() }
    })
    .await)
}

/// Read one version of a config
#[utoipa::path(get, path = "/config", params(Version), responses((status = OK, description = "It, with its content", body = Config)))]
pub async fn read_config(Call { service, caller, parameters }: Call<Version>) -> Result<Response, Problem> {
    let unknown = || Problem::bad_request("the variant must be canary, beta, or tag_ and a tag");
    let variant = parameters.variant.map(|name| VariantName::parse(&name).ok_or_else(unknown)).transpose()?;
    let (key, revision) = (ConfigKey::parse(&parameters.key)?, parameters.revision.map(Revision));
    let Reading { counters, found } = service.version(&caller, key, variant, revision).await?;
    let Record { key, rule, config, content } = found;
    let revision = revision.unwrap_or(counters.revision_of(&config));
    Ok(sized(1, config.bytes, move || Config::new(&key, rule.as_ref(), &config, revision, Some(content)))
        .await)
}

/// Read several configs at one revision
///
/// It never sees part of a release. It gives the formal content, whoever asks.
#[utoipa::path(post, path = "/read", request_body = BatchRead, responses((status = OK, description = "What they hold", body = Batch)))]
pub async fn read_batch(Posted(call, read): Posted<BatchRead>) -> Result<Response, Problem> {
    let parse = move || read.keys.iter().map(|key| ConfigKey::parse(key)).try_collect();
    let keys = crate::blocking::sized(call.bytes, parse).await?;
    let Reading { counters, found } = call.service.read_together(&call.caller, keys, read.content).await?;
    let answer = sized(found.len(), content_bytes(&found), move || {
        let (configs, absent) = found.into_iter().partition_map(|holding| show(holding, &counters));
        Batch { revision: counters.revision.0, configs, absent }
    });
    Ok((Extension(OnlyRead), answer.await).into_response())
}

/// List the changes to a config and its variants
#[utoipa::path(get, path = "/history", params(Past), responses((status = OK, description = "One page", body = History)))]
pub async fn list_history(Call { service, caller, parameters }: Call<Past>) -> Result<Response, Problem> {
    let Past { key, page, page_size } = parameters;
    let paging = Paging::new(page.unwrap_or(1), page_size.unwrap_or(PAGE_SIZE).min(HISTORY_PAGE_SIZE_MAX))?;
    let page = service.history(&caller, ConfigKey::parse(&key)?, paging).await?;
    Ok(sized(page.items.len(), 0, move || {
        let releases = page.items.into_iter().map(|event| domain::Release::of(event, None).into());
        History { total: page.total, releases: releases.collect() }
    })
    .await)
}

/// Show what a revision changed
#[utoipa::path(get, path = "/release", params(Numbered), responses((status = OK, description = "All its changes", body = Release)))]
pub async fn read_release(call: Call<Numbered>) -> Result<Response, Problem> {
    let release = call.service.released(&call.caller, Revision(call.parameters.revision)).await?;
    Ok(sized(release.alterations.len(), 0, move || Release::from(release)).await)
}

/// Show which listeners have fetched which version
#[utoipa::path(get, path = "/rollout", params(Followed), responses((status = OK, description = "What all nodes report, complete or not", body = shapes::Rollout)))]
pub async fn read_rollout(Call { service, caller, parameters }: Call<Followed>) -> Result<Response, Problem> {
    let subject = match (parameters.key, parameters.release, parameters.namespace) {
        (Some(key), None, None) => Subject::Config(ConfigKey::parse(&key)?),
        (None, Some(revision), None) => Subject::Release(Revision(revision)),
        (None, None, Some(id)) => Subject::Namespace(NamespaceId::new(&id)?),
        _ => return Err(Problem::bad_request("give one of key, release and namespace")),
    };
    let rollout = service.rollout(&caller, subject, Duration::from_secs(parameters.wait)).await?;
    Ok(sized(rollout.listed.len(), 0, move || shapes::Rollout {
        complete: rollout.is_complete(),
        revision: rollout.revision.0,
        listens: rollout.listens,
        current: rollout.current,
        canary: rollout.canary.map(|canary| shapes::CanaryReach {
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

fn listener(Follower { node, fetch, version }: Follower) -> Listener {
    let (revision, variant) = version.unzip();
    Listener {
        key: fetch.key.to_string(),
        current: fetch.is_current(),
        fetched_md5: fetch.held.map(|md5| md5.to_string()),
        fetched_revision: revision.map(|revision| revision.0),
        fetched_variant: variant.flatten().map(|name| name.to_string()),
        denied: fetch.cut_off.map(|cause| cause.to_string()),
        app: fetch.app,
        address: fetch.address,
        sdk: fetch.sdk,
        node,
    }
}

/// The config, or else its key.
fn show(Holding { key, editions, content }: Holding, counters: &Counters) -> Either<Config, String> {
    let Some(config) = editions.formal() else {
        return Either::Right(key.to_string());
    };
    let variants = editions.iter().filter_map(Edition::name).map(|name| name.to_string()).collect();
    Either::Left(Config {
        variants,
        ..Config::new(&key, None, config, counters.revision_of(config), content)
    })
}

fn content_bytes(holdings: &[Holding]) -> u64 {
    holdings.iter().filter_map(|holding| holding.content.as_ref()).map(domain::Content::bytes).sum()
}
