//! The requests of service discovery.

use model::naming::{InstanceFilter, ServiceKey, Session};
use model::{ValidationError, deserialize_bounded};
use serde::{Deserialize, Deserializer};

use crate::grpc::requests::nullable;
use crate::naming::instance::InstanceJson;

/// Any request about one service, or for a list of services. Each kind uses some of the fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NamingRequest {
    #[serde(deserialize_with = "nullable")]
    pub namespace: String,
    #[serde(deserialize_with = "nullable")]
    pub group_name: String,
    #[serde(deserialize_with = "nullable")]
    service_name: String,
    #[serde(rename = "type", deserialize_with = "nullable")]
    pub action: String,
    #[serde(deserialize_with = "nullable")]
    pub instance: InstanceJson,
    #[serde(deserialize_with = "nullable")]
    pub instances: Batch,
    #[serde(deserialize_with = "nullable")]
    pub subscribe: bool,
    /// A subscription has the first, and a query the second.
    clusters: Option<String>,
    cluster: Option<String>,
    /// The Python SDK sends the second.
    healthy_only: Option<bool>,
    health_only: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    pub page_no: i64,
    #[serde(deserialize_with = "nullable")]
    pub page_size: i64,
}

impl NamingRequest {
    pub fn service(&self) -> Result<ServiceKey, ValidationError> {
        ServiceKey::new(self.namespace.trim(), self.group_name.trim(), &self.service_name)
    }

    pub fn filter(&self) -> Result<InstanceFilter, ValidationError> {
        let clusters = self.clusters.as_deref().or(self.cluster.as_deref()).unwrap_or_default();
        InstanceFilter::new(clusters, self.healthy_only.or(self.health_only) == Some(true))
    }
}

#[derive(Default)]
pub struct Batch(pub Vec<InstanceJson>);

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let too_many = format_args!("a batch can have at most {} instances", Session::HELD_MAX);
        deserialize_bounded(deserializer, Session::HELD_MAX, too_many).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_requests_are_refused_or_name_the_service_that_they_give() {
        let samples = [
            r#"{"namespace":"public","groupName":null,"serviceName":"a","type":"registerInstance","instance":{"ip":"b","port":1}}"#,
            r#"{"serviceName":"a","instances":[{"ip":"b"}],"cluster":"x,y","healthOnly":true,"pageNo":0,"pageSize":2147483647}"#,
        ];
        fuzz::run(&samples, |json| {
            if let Ok(request) = serde_json::from_slice::<NamingRequest>(json)
                && let Ok(service) = request.service()
            {
                assert_eq!(service.name(), request.service_name);
            }
        });
    }
}
