//! What clients send. An unset field may be absent, `null` or `""`, depending on the SDK.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::pb::Payload;
use crate::blocking;
use crate::domain::{Invalid, SpelledKey};
use crate::nacos::Failure;
use crate::nacos::writes::Parameters;
use crate::service::TooManyListens;

impl Payload {
    pub fn kind(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| &metadata.r#type)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let headers = &self.metadata.as_ref()?.headers;
        headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) async fn parse<T: DeserializeOwned + Send + 'static>(&self) -> Result<T, Failure> {
        let json = self.body.clone().unwrap_or_default().value;
        blocking::sized(json.len(), move || serde_json::from_slice(&json))
            .await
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
    pub config_listen_contexts: ListenEntries,
}

/// Counted as they are parsed: an entry can take far more memory than its JSON.
#[derive(Default)]
pub struct ListenEntries(pub Vec<ConfigRequest>);

impl<'de> Deserialize<'de> for ListenEntries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for ListenEntries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of keys")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_element()? {
            if self.0.len() == TooManyListens::LIMIT {
                return Err(A::Error::custom(TooManyListens));
            }
            self.0.push(entry);
        }
        Ok(self)
    }
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
