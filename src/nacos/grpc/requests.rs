//! What clients send. An unset field may be absent, `null` or `""`, depending on the SDK.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::pb::Payload;
use crate::blocking;
use crate::domain::{Invalid, SpelledKey};
use crate::nacos::Failure;
use crate::nacos::parameters::Parameters;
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

/// Go and Python send every parameter they know, so one that is empty counts as left out.
impl Parameters for ConfigRequest {
    fn get(&self, name: &str) -> Option<&str> {
        let field = match name {
            "tag" => self.tag.as_deref(),
            "casMd5" => self.cas_md5.as_deref(),
            _ => None,
        };
        let added = self.addition_map.0.get(name).and_then(Option::as_deref);
        field.into_iter().chain(added).find(|value| !value.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BatchListen {
    pub listen: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    pub config_listen_contexts: Keys<ConfigRequest>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FuzzyWatch {
    #[serde(deserialize_with = "nullable")]
    pub group_key_pattern: String,
    #[serde(deserialize_with = "nullable")]
    pub watch_type: String,
    #[serde(deserialize_with = "nullable")]
    pub received_group_keys: Keys<String>,
    #[serde(deserialize_with = "nullable")]
    pub initializing: bool,
}

/// Counted as they are parsed: an entry can take far more memory than its JSON.
#[derive(Default)]
pub struct Keys<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Keys<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Keys<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of keys")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_element()? {
            if self.0.len() == TooManyListens::LIMIT {
                return Err(A::Error::custom(TooManyListens::OnConnection));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_bodies_are_refused_or_become_checked_writes() {
        let samples = [
            r#"{"dataId":"a","group":"G","tenant":null,"content":"x","casMd5":"0","additionMap":{"betaIps":"a,b","type":null}}"#,
            r#"{"listen":true,"configListenContexts":[{"dataId":"a","group":"G","md5":""}]}"#,
            r#"{"groupKeyPattern":"a>>b>>c","receivedGroupKeys":["a+G"],"initializing":null,"labels":{"a":null},"abilityTable":{}}"#,
        ];
        crate::fuzz::run(&samples, |json| {
            serde_json::from_slice::<BatchListen>(json).ok();
            serde_json::from_slice::<FuzzyWatch>(json).ok();
            serde_json::from_slice::<Setup>(json).ok();
            if let Ok(request) = serde_json::from_slice::<ConfigRequest>(json)
                && let Ok(key) = request.key()
                && let Ok(write) =
                    crate::nacos::writes::publish(key.key().clone(), request.content.clone(), &request)
            {
                assert_eq!(write.operations[0].key.data_id(), request.data_id);
            }
        });
    }
}
