//! Listener queries, by config or by client, across the whole cluster.

use model::ValidationError;
use model::config::{ListenRecord, ListenerQuery, NamespaceId};
use serde_json::{Map, json};
use service::ClusterListens;

use super::api::Api;
use super::call::Call;
use super::error::HttpResult;
use super::render;
use crate::group_key;
use crate::parameters::Parameters;

pub async fn by_config(call: Call) -> HttpResult {
    let found = call.services.listens.find_listens(&call.caller, ListenerQuery::To(call.key()?)).await?;
    respond(call.api, "config", found, |_, record| record.client_address.clone()).await
}

pub async fn by_client(call: Call) -> HttpResult {
    let address = call.non_blank("ip").ok_or(ValidationError::Missing { field: "ip" })?;
    let mut found =
        call.services.listens.find_listens(&call.caller, ListenerQuery::From(address.trim().into())).await?;
    if !call.is("all", "true") {
        let namespace = call.namespace()?;
        found.records.retain(|ListenRecord { key, .. }| {
            key.is_in(&namespace) || key.namespace() == NamespaceId::DEFAULT
        });
    }
    let name = |api: Api, record: &ListenRecord| {
        group_key::encode(&record.key, api.namespace(record.key.namespace()))
    };
    respond(call.api, "ip", found, name).await
}

async fn respond(
    api: Api,
    query_type: &'static str,
    ClusterListens { records, silent }: ClusterListens,
    name: fn(Api, &ListenRecord) -> String,
) -> HttpResult {
    let count = records.len();
    let build = move || {
        let held = |record: &ListenRecord| record.held.map(|md5| md5.to_string()).unwrap_or_default();
        let md5s = Map::from_iter(records.iter().map(|record| (name(api, record), held(record).into())));
        api.bare(match api {
            Api::V3 => json!({"queryType": query_type, "listenersStatus": md5s, "silentNodes": silent}),
            // The misspelling is Nacos's.
            _ => json!({"collectStatus": 200, "lisentersGroupkeyStatus": md5s, "silentNodes": silent}),
        })
    };
    Ok(render::offload(count, 0, build).await)
}
