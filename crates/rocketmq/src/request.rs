//! The kinds of request, and the fields that they carry.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use itertools::Itertools;
use model::routes::{BrokerKey, Name};
use service::Signature;

use crate::error::CallError;
use crate::frame::{Encoding, Header};

/// A broker's own limit is 16 MiB by default, which holds about 60,000 topics.
pub const REGISTRATION_BYTES_MAX: usize = 64 << 20;
pub const BODY_BYTES_MAX: usize = 64 << 10;

pub const ACCESS_KEY: &str = "AccessKey";
const ZONE_MODE: &str = "__ZONE_MODE";
pub const ZONE_NAME: &str = "__ZONE_NAME";
/// The first version, 4.9.4, whose clients are given a route as standard JSON.
const STANDARD_JSON_FROM: i32 = 401;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[repr(i32)]
pub enum Code {
    PutKv = 100,
    GetKv = 101,
    DeleteKv = 102,
    Register = 103,
    Unregister = 104,
    Route = 105,
    ClusterInfo = 106,
    WipeWritePerm = 205,
    AllTopics = 206,
    DeleteTopic = 216,
    RegisterTopic = 217,
    ListKv = 219,
    ClusterTopics = 224,
    SystemTopics = 304,
    UnitTopics = 311,
    UnitSubTopics = 312,
    UnitSubOnlyTopics = 313,
    SetSettings = 318,
    GetSettings = 319,
    QueryDataVersion = 322,
    AddWritePerm = 327,
    MemberGroup = 901,
    Heartbeat = 904,
}

impl Code {
    pub fn is_write(self) -> bool {
        use Code::*;
        matches!(
            self,
            PutKv
                | DeleteKv
                | Register
                | Unregister
                | WipeWritePerm
                | DeleteTopic
                | RegisterTopic
                | AddWritePerm
        )
    }
}

pub struct Request {
    pub encoding: Encoding,
    pub header: Header,
    pub body: Bytes,
}

impl Request {
    pub fn code(&self) -> Option<Code> {
        Code::from_repr(self.header.code)
    }

    pub fn optional(&self, field: &str) -> Option<&str> {
        self.header.fields.get(field).map(String::as_str)
    }

    pub fn text(&self, field: &'static str) -> Result<&str, CallError> {
        self.optional(field).ok_or(CallError::MissingField(field))
    }

    pub fn name(&self, field: &'static str) -> Result<Name, CallError> {
        self.text(field).map(Name::from)
    }

    pub fn number<T: FromStr>(&self, field: &'static str) -> Result<Option<T>, CallError> {
        self.optional(field).map(str::parse).transpose().map_err(|_| CallError::InvalidField(field))
    }

    /// As in Java, any other text than `true` is false.
    pub fn flag(&self, field: &str) -> Option<bool> {
        self.optional(field).map(|text| text.eq_ignore_ascii_case("true"))
    }

    pub fn broker(&self) -> Result<BrokerKey, CallError> {
        Ok(BrokerKey { group: self.name("brokerName")?, address: self.name("brokerAddr")? })
    }

    /// Returns the zone to which the client keeps its routes.
    pub fn zone(&self) -> Option<&str> {
        self.optional(ZONE_NAME).filter(|zone| self.flag(ZONE_MODE) == Some(true) && !zone.trim().is_empty())
    }

    /// The Go client up to 2.1.1 reads a quoted broker id as 0, and would take a slave for the master.
    pub fn takes_standard_json(&self) -> bool {
        self.header.version >= STANDARD_JSON_FROM || self.flag("acceptStandardJsonOnly") == Some(true)
    }

    /// A client signs the values of its fields in the order of their names. The Java client of 5.x adds its zone
    /// afterwards, and the Go client leaves its token out.
    pub fn signature(&self) -> Option<Signature> {
        let (access_key, mac) = (self.optional(ACCESS_KEY)?, self.optional("Signature")?);
        let text = |unsigned: &[&str]| {
            let signed = self
                .header
                .fields
                .iter()
                .filter(|(name, _)| *name != "Signature" && !unsigned.contains(&name.as_str()));
            signed.map(|(_, value)| value.as_str()).collect()
        };
        // A broker signs its zone too.
        let zone: &[&str] = if self.code() == Some(Code::Register) { &[] } else { &[ZONE_MODE, ZONE_NAME] };
        let texts: [String; 3] = [text(&[]), text(zone), text(&["SecurityToken"])];
        Some(Signature {
            access_key: access_key.into(),
            mac: BASE64_STANDARD.decode(mac).unwrap_or_default(),
            texts: texts.into_iter().unique().collect(),
            body: self.body.clone(),
        })
    }
}
