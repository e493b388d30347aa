//! An instance as a client sends it in JSON.

use std::fmt::Display;
use std::str::FromStr;

use model::ValidationError;
use model::naming::{Instance, InstanceKey, Metadata, Weight};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::string_map::StringMap;

/// A field that is absent or `null` has the default of Nacos.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceJson {
    instance_id: Option<String>,
    ip: Option<String>,
    #[serde(deserialize_with = "scalar")]
    port: Option<u16>,
    cluster_name: Option<String>,
    /// A beat has this in place of `clusterName`.
    pub cluster: Option<String>,
    #[serde(deserialize_with = "scalar")]
    weight: Option<f64>,
    #[serde(deserialize_with = "scalar")]
    healthy: Option<bool>,
    #[serde(deserialize_with = "scalar")]
    enabled: Option<bool>,
    metadata: Option<StringMap>,
}

impl InstanceJson {
    pub fn key(&self) -> Result<InstanceKey, ValidationError> {
        let ip = self.ip.as_deref().unwrap_or_default();
        let cluster = self.cluster_name.as_deref().or(self.cluster.as_deref()).unwrap_or_default();
        InstanceKey::new(ip, self.port.unwrap_or(0), cluster.trim())
    }

    /// The kind of request decides whether the instance is ephemeral, whatever the JSON says.
    pub fn into_instance(self, is_ephemeral: bool) -> Result<Instance, ValidationError> {
        Ok(Instance {
            key: self.key()?,
            id: self.instance_id.filter(|id| !id.is_empty()).map(Into::into),
            weight: self.weight.map_or(Ok(Weight::ONE), Weight::try_from)?,
            is_healthy: self.healthy.unwrap_or(true),
            is_enabled: self.enabled.unwrap_or(true),
            is_ephemeral,
            metadata: Metadata::new(self.metadata.unwrap_or_default().0)?,
        })
    }
}

/// As in Nacos, a number or a boolean may be in quotes.
fn scalar<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<&RawValue>::deserialize(deserializer)?.map(RawValue::get);
    let parse = |text: &str| {
        text.trim_matches('"').parse().map_err(|cause| D::Error::custom(format_args!("{text:.40}: {cause}")))
    };
    text.map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn a_number_or_a_boolean_may_be_in_quotes() {
        let read = |json| serde_json::from_str::<InstanceJson>(json).ok()?.into_instance(true).ok();
        let plain = read(r#"{"ip":"a","port":80,"weight":2.5,"healthy":false,"enabled":null}"#).unwrap();
        assert_eq!(read(r#"{"ip":"a","port":"80","weight":"2.5","healthy":"false"}"#), Some(plain));
        assert_eq!(read(r#"{"ip":"a","port":"http"}"#).or(read(r#"{"ip":"a","weight":"NaN"}"#)), None);
    }

    #[test]
    fn fuzzed_instances_are_refused_or_have_a_finite_weight() {
        let sample = r#"{"ip":"10.0.0.1","port":80,"weight":1e2,"healthy":null,"clusterName":"","metadata":{"IPv6":null,"a":1}}"#;
        fuzz::run(&[sample], |json| {
            if let Ok(Ok(instance)) =
                serde_json::from_slice(json).map(|one: InstanceJson| one.into_instance(true))
            {
                assert!(instance.weight.get().is_finite() && !instance.key.cluster().is_empty());
            }
        });
    }
}
