//! What this server sends. Nothing here is ever `null`, which the Python SDK cannot parse.

use base::blocking;
use model::ApplyError;
use model::config::{RawKey, Record, Rule};
use prost::Message;
use serde::Serialize;
use serde_json::json;
use service::{Freshness, Notification, ReadResult, ServiceError, TooManyListens, Unavailable, WatchLimit};

use super::pb::{Body, Metadata, Payload};
use crate::{Failure, headline};

pub const RESULT_OK: u16 = 200;
const RESULT_FAILED: u16 = 500;

/// Only in the reply to a query. In an `ErrorResponse` the same number means "starting".
const CONFIG_NOT_FOUND: u16 = 300;
const NOT_SET_UP: u16 = 301;
const NO_HANDLER: u16 = 302;
const BAD_PARAMETER: u16 = 400;
const DENIED: u16 = 403;
const OVER_QUOTA: u16 = 429;
/// In an `ErrorResponse`.
const TOO_FAST: u16 = 429;
const FAILED: u16 = 500;
const BAD_BODY: u16 = 502;
const UNAVAILABLE: u16 = 503;
const TOO_MANY_PATTERNS: u16 = 50310;
const TOO_MANY_MATCHES: u16 = 50311;

/// The answer to a unary call.
pub struct Reply {
    pub payload: Payload,
    /// 0 for success.
    pub error_code: u16,
}

/// The reply types that belong to a request, as opposed to `ErrorResponse`.
#[derive(Debug, Clone, Copy)]
pub enum Typed {
    Health,
    Query,
    Publish,
    Remove,
    Listen,
    Watch,
}

impl Typed {
    fn name(self) -> &'static str {
        match self {
            Self::Health => "HealthCheckResponse",
            Self::Query => "ConfigQueryResponse",
            Self::Publish => "ConfigPublishResponse",
            Self::Remove => "ConfigRemoveResponse",
            Self::Listen => "ConfigChangeBatchListenResponse",
            Self::Watch => "ConfigFuzzyWatchResponse",
        }
    }

    pub fn done(self) -> Reply {
        reply(self.name(), Envelope::OK, ())
    }

    /// SDKs retry an `ErrorResponse` and never a typed failure, so only what is safe to repeat gets
    /// the first. Old Go SDKs also take most typed failures of a query for an empty config.
    pub fn failure(self, failure: &Failure) -> Reply {
        let code = match failure {
            Failure::Malformed(message) => return error(BAD_BODY, message),
            Failure::CompareFailed => FAILED,
            Failure::Service(cause) => match cause {
                ServiceError::Unavailable(cause) => return unavailable(*cause),
                ServiceError::TooManyListens(TooManyListens::OnNode | TooManyListens::OverBudget(_))
                | ServiceError::WatchLimit(WatchLimit::Node(_)) => {
                    return error(UNAVAILABLE, &cause.to_string());
                }
                ServiceError::TooFast { .. } => return error(TOO_FAST, &cause.to_string()),
                ServiceError::Denied(denied) => {
                    return self.failed(DENIED, &format!("{} {denied}", headline(denied)));
                }
                ServiceError::Refused(ApplyError::Revoked) => DENIED,
                ServiceError::UnknownOutcome | ServiceError::Refused(ApplyError::MayBeRetry) => FAILED,
                ServiceError::WatchLimit(WatchLimit::Patterns) => TOO_MANY_PATTERNS,
                ServiceError::WatchLimit(WatchLimit::Matches) => TOO_MANY_MATCHES,
                ServiceError::Refused(
                    ApplyError::OverConfigQuota { .. } | ApplyError::OverSizeQuota { .. },
                ) => OVER_QUOTA,
                ServiceError::Invalid(_)
                | ServiceError::Refused(_)
                | ServiceError::TooManyListens(_)
                | ServiceError::OverBulkLimit(_)
                | ServiceError::NoSuchId(_)
                | ServiceError::Missing(_)
                | ServiceError::Conflict(_)
                | ServiceError::EventOfAnotherConfig => BAD_PARAMETER,
            },
        };
        self.failed(code, &failure.to_string())
    }

    fn failed(self, code: u16, message: &str) -> Reply {
        // The Rust SDK needs these fields in failures too.
        let fields = match self {
            Self::Query => json!({"lastModified": 0, "beta": false}),
            Self::Listen => json!({"changedConfigs": []}),
            Self::Health | Self::Publish | Self::Remove | Self::Watch => json!({}),
        };
        reply(self.name(), Envelope::failed(code, message), fields)
    }
}

pub fn server_check(connection_id: &str) -> Reply {
    let fields = json!({"connectionId": connection_id, "supportAbilityNegotiation": true});
    reply("ServerCheckResponse", Envelope::OK, fields)
}

pub fn unavailable(cause: Unavailable) -> Reply {
    error(UNAVAILABLE, &cause.to_string())
}

pub fn not_set_up() -> Reply {
    error(NOT_SET_UP, "this connection has no open stream; send a ConnectionSetupRequest on one first")
}

pub fn not_served(kind: &str) -> Reply {
    let message = format!(
        "{kind:.100} is not served here: raftconf is a config store, so point naming and other modules at a Nacos server"
    );
    error(NO_HANDLER, &message)
}

pub async fn config(found: Option<ReadResult>) -> Reply {
    // There is no `tag`: it is a string to some SDKs and a bool to others.
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields<'a> {
        content: &'a str,
        md5: String,
        content_type: &'static str,
        last_modified: u64,
        beta: bool,
        #[serde(skip_serializing_if = "str::is_empty")]
        encrypted_data_key: &'a str,
    }

    let Some(ReadResult { record, freshness }) = found else {
        return Typed::Query.failed(CONFIG_NOT_FOUND, "config data not exist");
    };
    blocking::sized(record.content.as_bytes().len(), move || {
        let Record { rule, config, content, .. } = &*record;
        let fields = Fields {
            content: content.as_str(),
            md5: config.md5.to_string(),
            content_type: config.config_type.name(),
            last_modified: config.origin.time_ms,
            beta: matches!(rule, Some(Rule::Beta(_))),
            encrypted_data_key: &config.encrypted_data_key,
        };
        reply(Typed::Query.name(), Envelope::answered(freshness), fields)
    })
    .await
}

pub fn changed_configs(changed: &[RawKey], freshness: Freshness, remark: Option<&str>) -> Reply {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields<'a> {
        changed_configs: Vec<Key<'a>>,
    }
    let envelope = Envelope { message: remark, ..Envelope::answered(freshness) };
    reply(Typed::Listen.name(), envelope, Fields { changed_configs: changed.iter().map(Key::from).collect() })
}

pub fn setup_ack() -> Payload {
    let body = json!({"headers": {}, "module": "internal", "abilityTable": {"fuzzyWatch": true}});
    payload("SetupAckRequest", &body)
}

pub fn client_detection() -> Payload {
    // Notices count their ids from 1.
    payload("ClientDetectionRequest", &json!({"headers": {}, "module": "internal", "requestId": "0"}))
}

pub fn connect_reset() -> Payload {
    payload("ConnectResetRequest", &json!({"headers": {}, "module": "internal", "requestId": "0"}))
}

pub fn change_notice(notice: &Notification) -> Payload {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Head {
        headers: serde_json::Map<String, serde_json::Value>,
        module: &'static str,
        request_id: String,
    }

    let head = Head { headers: Default::default(), module: "config", request_id: notice.id.to_string() };
    payload("ConfigChangeNotifyRequest", &Merged { head, fields: Key::from(&notice.key) })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    result_code: u16,
    error_code: u16,
    /// The Go SDK goes by this, and the others by `result_code`.
    success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
}

impl<'a> Envelope<'a> {
    const OK: Self =
        Self { result_code: RESULT_OK, error_code: 0, success: true, message: None, stale: false };

    fn answered(freshness: Freshness) -> Self {
        Self { stale: freshness == Freshness::Stale, ..Self::OK }
    }

    fn failed(error_code: u16, message: &'a str) -> Self {
        Self { result_code: RESULT_FAILED, error_code, success: false, message: Some(message), stale: false }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Key<'a> {
    data_id: &'a str,
    group: &'a str,
    tenant: &'a str,
}

impl<'a> From<&'a RawKey> for Key<'a> {
    fn from(spelled: &'a RawKey) -> Self {
        Self { data_id: spelled.key().data_id(), group: spelled.key().group(), tenant: spelled.namespace() }
    }
}

/// Two objects written as one.
#[derive(Serialize)]
struct Merged<H, F> {
    #[serde(flatten)]
    head: H,
    #[serde(flatten)]
    fields: F,
}

fn error(code: u16, message: &str) -> Reply {
    reply("ErrorResponse", Envelope::failed(code, message), ())
}

fn reply(kind: &str, head: Envelope, fields: impl Serialize) -> Reply {
    Reply { error_code: head.error_code, payload: payload(kind, &Merged { head, fields }) }
}

pub fn payload(kind: &str, body: &impl Serialize) -> Payload {
    let json = base::json::to_vec(body);
    Payload {
        metadata: Metadata { r#type: kind.into(), ..Metadata::default() }.encode_to_vec().into(),
        body: Some(Body { value: json.into() }),
    }
}
