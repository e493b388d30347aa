//! Views of RocketMQ's brokers and topics, and the import and export of its KV settings.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::Response;
use base::{blocking, budget};
use client::types::{
    BrokerListing, BrokerSummary, KvImportRequest, KvImported, KvSettings, TopicListing, TopicQueues,
    TopicSummary,
};
use model::config::{Paging, Pattern};
use model::routes::{Broker, Group, Name, Queues, Routes};
use model::timestamp;
use serde::Deserialize;
use service::{KvImport, ServiceError};
use utoipa::IntoParams;

use super::error::{ApiError, ApiResult};
use super::extract::{Call, JsonBody, NoParameters, sized_json};

const PAGE_SIZE: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TopicQuery {
    /// A pattern in which `*` matches any text. An omitted pattern matches all.
    name: Option<String>,
    /// The page number, starting at 1.
    page: Option<usize>,
    /// The default is 100.
    page_size: Option<usize>,
}

/// List RocketMQ's brokers
#[utoipa::path(get, path = "/rocketmq/brokers", responses((status = OK, description = "All brokers, by group and id", body = BrokerListing)))]
pub async fn list_brokers(call: Call<NoParameters>) -> Result<Response, ApiError> {
    let routes = call.services.routes.admin.view(&call.caller).await?;
    let list = |routes: &Routes| {
        let groups = routes.groups().values();
        groups.flat_map(|group| group.brokers.values().map(|broker| summary(group, broker))).collect()
    };
    Ok(sized_json(routes.brokers().count(), 0, move || BrokerListing { brokers: list(&routes) }).await)
}

/// List RocketMQ's topics
///
/// Returns the topics in the order of their names, each with its queues in each group of brokers.
#[utoipa::path(get, path = "/rocketmq/topics", params(TopicQuery), responses((status = OK, description = "One page", body = TopicListing)))]
pub async fn list_topics(
    Call { services, caller, parameters }: Call<TopicQuery>,
) -> Result<Response, ApiError> {
    let paging = Paging::new(parameters.page.unwrap_or(1), parameters.page_size.unwrap_or(PAGE_SIZE))?;
    let pattern = parameters.name.as_deref().map_or(Pattern::Any, Pattern::with_wildcards);
    let page = services.routes.admin.topics(&caller, pattern, paging).await?;
    let shares = page.items.iter().map(|(_, queues)| queues.len()).sum();
    let topic = |(name, queues): &(Name, Vec<(Name, Queues)>)| TopicSummary {
        name: name.to_string(),
        queues: queues
            .iter()
            .map(|(group, one)| TopicQueues {
                group: group.to_string(),
                read: one.read,
                write: one.write,
                perm: one.perm.0,
            })
            .collect(),
    };
    Ok(sized_json(shares, 0, move || TopicListing {
        total: page.total,
        topics: page.items.iter().map(topic).collect(),
    })
    .await)
}

/// Read all KV settings of RocketMQ's name server
#[utoipa::path(get, path = "/rocketmq/kv", responses((status = OK, description = "All settings", body = KvSettings)))]
pub async fn read_kv(call: Call<NoParameters>) -> Result<Response, ApiError> {
    let kv = call.services.routes.admin.view(&call.caller).await?.kv;
    budget::take(budget::cost::of_json_tree(kv.bytes())).map_err(ServiceError::from)?;
    Ok(sized_json(0, kv.bytes() as u64, move || KvSettings { namespaces: convert(kv.namespaces()) }).await)
}

/// Import KV settings
///
/// It stores all of them or none, and removes no others.
#[utoipa::path(post, path = "/rocketmq/kv", request_body = KvImportRequest, responses((status = OK, description = "Done", body = KvImported)))]
pub async fn import_kv(JsonBody(call, request): JsonBody<KvImportRequest>) -> ApiResult<KvImported> {
    let import = KvImport { overwrites: request.overwrite, is_dry_run: request.dry_run };
    let tables = blocking::sized(call.bytes, move || convert(&request.namespaces)).await;
    Ok(Json(KvImported { changed: call.services.routes.admin.import(&call.caller, tables, import).await? }))
}

fn summary(group: &Group, Broker { info, joined_ms, .. }: &Broker) -> BrokerSummary {
    BrokerSummary {
        cluster: info.cluster.to_string(),
        group: info.key.group.to_string(),
        id: info.id.0,
        address: info.key.address.to_string(),
        zone: info.zone.as_deref().map(Into::into),
        topics: group.topics.len(),
        since: format!("{:.0}", timestamp(*joined_ms)),
    }
}

/// Copies tables from one type of text to another.
fn convert<
    'a,
    Old: AsRef<str> + 'a,
    Table: IntoIterator<Item = (&'a Old, &'a Old)>,
    New: From<&'a str> + Ord,
>(
    tables: impl IntoIterator<Item = (&'a Old, Table)>,
) -> BTreeMap<New, BTreeMap<New, New>> {
    let text = |text: &'a Old| New::from(text.as_ref());
    let copy = |table: Table| table.into_iter().map(|(key, value)| (text(key), text(value))).collect();
    tables.into_iter().map(|(namespace, table)| (text(namespace), copy(table))).collect()
}
