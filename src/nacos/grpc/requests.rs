//! What clients send. An unset field may be absent, `null` or `""`, depending on the SDK.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::pb::Payload;
use crate::blocking;
use crate::domain::{Invalid, SpelledKey};
use crate::nacos::Failure;
use crate::nacos::writes::Parameters;

impl Payload {
    pub fn kind(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| &metadata.r#type)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let headers = &self.metadata.as_ref()?.headers;
        headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let json = self.body.as_ref().map_or(&[][..], |body| &body.value);
        blocking::sized(json.len(), || serde_json::from_slice(json))
            .map_err(|error| Failure::Malformed(format!("the body is no {}: {error}", self.kind())))
    }
}

/// A JSON object of strings, in which Java leaves nulls.
#[derive(Default, Deserialize)]
pub struct Strings(pub BTreeMap<String, Option<String>>);

impl Parameters for Strings {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    #[serde(deserialize_with = "nullable")]
    pub client_version: String,
    #[serde(deserialize_with = "nullable")]
    pub labels: Strings,
    pub ability_table: Option<IgnoredAny>,
}

/// The answer to any push. Go and Python give it the wrong type name, and Go `success: false`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ack {
    pub request_id: String,
    pub result_code: u16,
}

/// A query, a publish, a removal, or one entry of a batch listen.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigRequest {
    #[serde(deserialize_with = "nullable")]
    data_id: String,
    #[serde(deserialize_with = "nullable")]
    group: String,
    #[serde(deserialize_with = "nullable")]
    tenant: String,
    #[serde(deserialize_with = "nullable")]
    pub md5: String,
    #[serde(deserialize_with = "nullable")]
    pub content: String,
    tag: Option<String>,
    cas_md5: Option<String>,
    #[serde(deserialize_with = "nullable")]
    addition_map: Strings,
}

impl ConfigRequest {
    pub fn key(&self) -> Result<SpelledKey, Invalid> {
        SpelledKey::new(&self.tenant, &self.group, &self.data_id)
    }
}

impl Parameters for ConfigRequest {
    fn get(&self, name: &str) -> Option<&str> {
        let field = match name {
            "tag" => self.tag.as_deref(),
            "casMd5" => self.cas_md5.as_deref(),
            _ => None,
        };
        field.filter(|value| !value.is_empty()).or_else(|| self.addition_map.get(name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BatchListen {
    pub listen: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    pub config_listen_contexts: Vec<ConfigRequest>,
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
