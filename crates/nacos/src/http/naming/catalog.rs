//! The routes that Nacos's console and admin tools read. They show disabled instances too.

use base::blocking;
use base::budget::{self, cost};
use itertools::Itertools;
use model::config::{KeyPattern, Pattern};
use model::naming::{Instance, InstanceFilter, Service, ServiceKey};
use serde_json::{Map, Value, json};
use service::ServiceError;

use super::{parameters, render};
use crate::http::api::Api;
use crate::http::call::Call;
use crate::http::error::{ErrorKind, HttpError, HttpResult};
use crate::http::render::merged;
use crate::naming::hosts::Host;
use crate::parameters::Parameters;

const PAGE_SIZE: i64 = 100;

pub async fn services(call: Call) -> HttpResult {
    let containing = |name| Pattern::with_wildcards(&format!("*{}*", call.text(name).trim()));
    let (group, data_id) = (containing("groupNameParam"), containing("serviceNameParam"));
    let pattern = KeyPattern { group, data_id, ..KeyPattern::all_in(&call.namespace()?) };
    let mut found = call.services.naming.catalog.services(&call.caller, pattern).await?.services;
    if parameters::flag(&call, if call.api == Api::V1 { "hasIpCount" } else { "ignoreEmptyService" })?
        == Some(true)
    {
        found.retain(|(_, service)| service.counts().all > 0);
    }
    let (api, window) = (call.api, parameters::window(&call, PAGE_SIZE)?);
    let (total, page) = (found.len(), window.cut(&found).to_vec());
    let has_instances = parameters::flag(&call, "withInstances")? == Some(true);
    let (summaries, instances) = (page.len() * cost::ITEM, page.iter().map(|(_, one)| one.bytes()).sum());
    let rendered = if has_instances { cost::of_json_tree(instances) } else { 0 };
    budget::wait_for(summaries + rendered).await.map_err(ServiceError::from)?;
    let build = move || {
        let items = page
            .iter()
            .map(|(key, one)| if has_instances { with_instances(api, key, one) } else { summary(key, one) });
        api.bare(match api {
            Api::V1 if has_instances => items.collect(),
            Api::V1 => json!({"count": total, "serviceList": items.collect_vec()}),
            Api::V2 | Api::V3 => render::page(window, total, items.collect()),
        })
    };
    Ok(blocking::sized(summaries + instances, build).await)
}

pub async fn service(call: Call) -> HttpResult {
    let (key, service) = find(&call).await?;
    let clusters = service.cluster_names().into_iter().map(|name| {
        let cluster = service.cluster(name);
        let own = json!({
            "name": name,
            "serviceName": key.grouped_name(),
            "defaultPort": 80,
            "defaultCheckPort": render::check_port(&cluster),
            "useIPPort4Check": cluster.check_port.is_none(),
        });
        merged(render::cluster(&cluster), own)
    });
    let settings = merged(render::settings(&key, &service), json!({"name": key.name()}));
    Ok(call.api.bare(json!({"service": settings, "clusters": clusters.collect_vec()})))
}

pub async fn instances(call: Call) -> HttpResult {
    let ((key, service), api) = (find(&call).await?, call.api);
    let (health, state) = (parameters::flag(&call, "healthyOnly")?, parameters::flag(&call, "enabledOnly")?);
    let filter = InstanceFilter::new(parameters::listed_clusters(&call), health == Some(true))?;
    // In v2, `false` asks for the opposite.
    let is_wanted = |one: &Instance| {
        let has_health = api != Api::V2 || health.is_none_or(|wanted| one.is_healthy == wanted);
        filter.admits(one) && has_health && state.is_none_or(|wanted| one.is_enabled == wanted)
    };
    let (found, window) =
        (service.instances().filter(is_wanted).collect_vec(), parameters::window(&call, PAGE_SIZE)?);
    let build = move || {
        let grouped_name = key.grouped_name();
        let hosts =
            |some: &[Instance]| Value::from_iter(some.iter().map(|one| json!(Host::new(&grouped_name, one))));
        api.bare(match api {
            Api::V1 => json!({"count": found.len(), "list": hosts(window.cut(&found))}),
            Api::V2 => json!({"count": found.len(), "instances": hosts(window.cut(&found))}),
            Api::V3 => hosts(&found),
        })
    };
    Ok(blocking::sized(service.bytes(), build).await)
}

async fn find(call: &Call) -> Result<(ServiceKey, std::sync::Arc<Service>), HttpError> {
    let key = parameters::service(call)?;
    let service = match call.services.naming.catalog.service(&call.caller, &key).await {
        Err(error) if error.kind() == model::FailureKind::NotFound => {
            return Err(ErrorKind::NOT_FOUND.with_cause(error));
        }
        found => found?.0,
    };
    Ok((key, service))
}

fn summary(key: &ServiceKey, service: &Service) -> Value {
    let counts = service.counts();
    let threshold = service.settings.as_ref().map(|settings| settings.protect_threshold).unwrap_or_default();
    json!({
        "name": key.name(),
        "groupName": key.group(),
        "clusterCount": service.cluster_names().len(),
        "ipCount": counts.all,
        "healthyInstanceCount": counts.healthy,
        "triggerFlag": threshold.is_reached(counts.healthy, counts.all).to_string(),
    })
}

fn with_instances(api: Api, key: &ServiceKey, service: &Service) -> Value {
    let grouped_name = key.grouped_name();
    let host = |one: &Instance| match api {
        Api::V3 => json!(Host::new(&grouped_name, one)),
        Api::V1 | Api::V2 => json!({
            "ip": one.key.ip(),
            "port": one.key.port(),
            "weight": one.weight.get(),
            "valid": one.is_healthy,
            "enabled": one.is_enabled,
            "metadata": one.metadata.to_map(),
        }),
    };
    let by_cluster =
        service.instances().map(|one| (one.key.cluster().to_owned(), host(&one))).into_group_map();
    let clusters = by_cluster
        .into_iter()
        .map(|(name, hosts)| (name.clone(), json!({"clusterName": name, "hosts": hosts})));
    merged(
        render::settings(key, service),
        json!({"serviceName": key.name(), "clusterMap": Map::from_iter(clusters)}),
    )
}
