//! Who listens to what, over the whole cluster.

use model::ValidationError;
use model::config::{ListenRecord, ListenerQuery, NamespaceId};
use serde_json::{Map, json};
use service::ClusterListens;

use super::api::Api;
use super::call::Call;
use super::{Answer, shapes};
use crate::group_key;
use crate::parameters::Parameters;

pub async fn of_config(call: Call) -> Answer {
    let found = call.services.listens.find_listens(&call.caller, ListenerQuery::To(call.key()?)).await?;
    answer(call.api, "config", found, |_, record| record.client_address.clone()).await
}

pub async fn of_client(call: Call) -> Answer {
    let address = call.given("ip").ok_or(ValidationError::Missing { field: "ip" })?;
    let mut found =
        call.services.listens.find_listens(&call.caller, ListenerQuery::From(address.trim().into())).await?;
    if !call.is("all", "true") {
        let namespace = call.namespace()?;
        found.records.retain(|ListenRecord { key, .. }| {
            key.is_in(&namespace) || key.namespace() == NamespaceId::DEFAULT
        });
    }
    let name = |api: Api, record: &ListenRecord| {
        group_key::write(&record.key, api.namespace(record.key.namespace()))
    };
    answer(call.api, "ip", found, name).await
}

async fn answer(
    api: Api,
    query_type: &'static str,
    ClusterListens { records, silent }: ClusterListens,
    name: fn(Api, &ListenRecord) -> String,
) -> Answer {
    let count = records.len();
    let respond = move || {
        let held = |record: &ListenRecord| record.held.map(|md5| md5.to_string()).unwrap_or_default();
        let md5s = Map::from_iter(records.iter().map(|record| (name(api, record), held(record).into())));
        api.bare(match api {
            Api::V3 => json!({"queryType": query_type, "listenersStatus": md5s, "silentNodes": silent}),
            // So spelled.
            _ => json!({"collectStatus": 200, "lisentersGroupkeyStatus": md5s, "silentNodes": silent}),
        })
    };
    Ok(shapes::sized(count, 0, respond).await)
}
