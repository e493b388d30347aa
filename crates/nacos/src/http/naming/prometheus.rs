//! Targets for Prometheus's service discovery over HTTP. As in Nacos, they include the instances that are
//! unhealthy or disabled.

use std::collections::BTreeMap;

use axum::extract::Path;
use base::{blocking, budget};
use gateway::json_response;
use model::config::{KeyPattern, NamespaceId, Pattern};
use model::naming::{Instance, ServiceKey};
use serde::{Serialize, Serializer};
use service::{Catalog, ServiceError};

use crate::http::call::Call;
use crate::http::error::HttpResult;

#[derive(Serialize)]
struct TargetGroup {
    targets: [String; 1],
    labels: BTreeMap<String, String>,
}

/// Renders one group at a time, so that no more than the response is in memory.
struct TargetGroups(Catalog);

pub async fn all(call: Call) -> HttpResult {
    targets(call, KeyPattern::ANY).await
}

pub async fn in_namespace(Path(namespace): Path<String>, call: Call) -> HttpResult {
    targets(call, KeyPattern::all_in(&NamespaceId::new(&namespace)?)).await
}

pub async fn of_service(Path((namespace, name)): Path<(String, String)>, call: Call) -> HttpResult {
    targets(
        call,
        KeyPattern { data_id: Pattern::Exact(name), ..KeyPattern::all_in(&NamespaceId::new(&namespace)?) },
    )
    .await
}

async fn targets(call: Call, pattern: KeyPattern) -> HttpResult {
    let catalog = call.services.naming.catalog.services(&call.caller, pattern).await?;
    let bytes = catalog.services.iter().map(|(_, service)| service.bytes()).sum();
    budget::wait_for(budget::cost::of_text(bytes)).await.map_err(ServiceError::from)?;
    Ok(blocking::sized(bytes, move || json_response(&TargetGroups(catalog))).await)
}

impl Serialize for TargetGroups {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let services = self.0.services.iter();
        serializer
            .collect_seq(services.flat_map(|(key, service)| service.instances().map(|one| group(key, &one))))
    }
}

/// The labels that name the service are an addition to Nacos. They come last, so that no metadata replaces them.
fn group(service: &ServiceKey, instance: &Instance) -> TargetGroup {
    let own = [
        ("__meta_clusterName", instance.key.cluster()),
        ("__meta_namespaceId", service.namespace()),
        ("__meta_groupName", service.group()),
        ("__meta_serviceName", service.name()),
    ];
    let labels = instance.metadata.iter().chain(own).map(|(name, value)| (label_name(name), value.into()));
    TargetGroup { targets: [instance.key.address()], labels: labels.collect() }
}

/// One invalid name would make Prometheus refuse the targets of all services.
fn label_name(name: &str) -> String {
    let prefix = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    prefix.into_iter().chain(name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_a_valid_label() {
        let names = ["preserved.register-source", "", "1a", "a/b 配", "__metrics_path__"];
        assert_eq!(
            names.map(label_name),
            ["preserved_register_source", "_", "_1a", "a_b__", "__metrics_path__"]
        );
    }
}
