//! The requests that clients send. An unset field may be absent, `null` or `""`, depending on the SDK.

use base::blocking;
use bytes::Bytes;
use model::config::{Md5, RawKey};
use model::{ValidationError, deserialize_bounded};
use prost::Message;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use service::{Listen, SyncKind, TooManyListens};
use tonic::Status;

use super::pb::{Metadata, Payload};
use crate::error::RequestError;
use crate::parameters::Parameters;
use crate::string_map::StringMap;

const METADATA_BYTES_MAX: usize = 32 << 10;

/// A payload with its metadata decoded, and its JSON body not yet parsed.
pub struct Frame {
    pub metadata: Metadata,
    json: Bytes,
}

impl TryFrom<Payload> for Frame {
    type Error = Status;

    fn try_from(Payload { metadata, body }: Payload) -> Result<Self, Status> {
        if metadata.len() > METADATA_BYTES_MAX {
            return Err(Status::out_of_range(format!("the headers have over {METADATA_BYTES_MAX} bytes")));
        }
        let metadata =
            Metadata::decode(metadata).map_err(|error| Status::invalid_argument(error.to_string()))?;
        Ok(Self { metadata, json: body.unwrap_or_default().value })
    }
}

impl Frame {
    pub fn kind(&self) -> &str {
        &self.metadata.r#type
    }

    /// The size of the body.
    pub fn len(&self) -> usize {
        self.json.len()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.metadata.headers.iter();
        headers.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) async fn parse<T: DeserializeOwned + Send + 'static>(&self) -> Result<T, RequestError> {
        let json = self.json.clone();
        blocking::sized(json.len(), move || serde_json::from_slice(&json).map_err(|error| error.to_string()))
            .await
            .map_err(|error| {
                RequestError::Malformed(format!("the body is not a valid {}: {error:.300}", self.kind()))
            })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    #[serde(deserialize_with = "nullable")]
    pub client_version: String,
    #[serde(deserialize_with = "nullable")]
    pub labels: StringMap,
    pub ability_table: Option<IgnoredAny>,
}

/// The reply to any push. The Go and Python SDKs give it the wrong type name, and Go sends `success: false`,
/// so neither is checked.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ack {
    pub request_id: String,
    pub result_code: u16,
}

/// A query, a publish or a removal.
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
    pub content: String,
    tag: Option<String>,
    cas_md5: Option<String>,
    #[serde(deserialize_with = "nullable")]
    addition_map: StringMap,
}

impl ConfigRequest {
    pub fn key(&self) -> Result<RawKey, ValidationError> {
        RawKey::new(&self.tenant, &self.group, &self.data_id)
    }
}

/// The Go and Python SDKs send every parameter they know, so an empty one counts as missing.
impl Parameters for ConfigRequest {
    fn get(&self, name: &str) -> Option<&str> {
        let field = match name {
            "tag" => self.tag.as_deref(),
            "casMd5" => self.cas_md5.as_deref(),
            _ => None,
        };
        let added = self.addition_map.0.get(name).map(String::as_str);
        field.into_iter().chain(added).find(|value| !value.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BatchListen {
    pub listen: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    pub config_listen_contexts: BoundedList<ListenEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenEntry {
    data_id: Option<String>,
    group: Option<String>,
    tenant: Option<String>,
    md5: Option<String>,
}

impl ListenEntry {
    pub fn listen(&self) -> Result<Listen, ValidationError> {
        let [tenant, group, data_id, md5] = [&self.tenant, &self.group, &self.data_id, &self.md5]
            .map(|field| field.as_deref().unwrap_or_default());
        Ok(Listen { key: RawKey::new(tenant, group, data_id)?, held: Md5::claimed(md5) })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FuzzyWatch {
    #[serde(deserialize_with = "nullable")]
    pub group_key_pattern: String,
    #[serde(deserialize_with = "nullable")]
    watch_type: String,
    #[serde(deserialize_with = "nullable")]
    pub received_group_keys: BoundedList<String>,
    #[serde(deserialize_with = "nullable")]
    initializing: bool,
}

impl FuzzyWatch {
    /// Returns `None` if the request cancels the watch.
    pub fn sync_kind(&self) -> Option<SyncKind> {
        (self.watch_type != "CANCEL_WATCH").then_some(if self.initializing {
            SyncKind::Start
        } else {
            SyncKind::Renewal
        })
    }
}

/// A list that is no longer than the limit of listens on one connection.
pub struct BoundedList<T>(pub Vec<T>);

impl<T> Default for BoundedList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for BoundedList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_bounded(deserializer, TooManyListens::LIMIT, TooManyListens::OnConnection).map(Self)
    }
}

pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_bodies_are_refused_or_become_checked_writes() {
        let samples = [
            r#"{"dataId":"a","group":"G","tenant":null,"content":"x","casMd5":"0","additionMap":{"betaIps":"a,b","type":null}}"#,
            r#"{"listen":true,"configListenContexts":[{"dataId":"a","group":"G","md5":""}]}"#,
            r#"{"groupKeyPattern":"a>>b>>c","receivedGroupKeys":["a+G"],"initializing":null,"labels":{"a":null},"abilityTable":{}}"#,
        ];
        fuzz::run(&samples, |json| {
            serde_json::from_slice::<BatchListen>(json).ok();
            serde_json::from_slice::<FuzzyWatch>(json).ok();
            serde_json::from_slice::<Setup>(json).ok();
            if let Ok(request) = serde_json::from_slice::<ConfigRequest>(json)
                && let Ok(key) = request.key()
                && let Ok(write) =
                    crate::writes::publish(key.key().clone(), request.content.clone(), &request)
            {
                assert_eq!(write.operations[0].key.data_id(), request.data_id);
            }
        });
    }
}
