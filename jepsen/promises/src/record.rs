//! The record of a call that involves several keys, such as a release, and its outcome.

use std::fmt;

use serde::Serialize;

use crate::operation::{ClientId, NodeIndex, Time, seconds};

#[derive(Debug, Clone, Serialize)]
pub struct CallRecord<Call, Answer> {
    #[serde(serialize_with = "seconds")]
    pub start: Time,
    #[serde(serialize_with = "seconds")]
    pub end: Time,
    pub who: ClientId,
    pub node: NodeIndex,
    pub call: Call,
    pub answer: Answer,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome<T> {
    Done(T),
    Refused(String),
    Unknown(String),
    /// The response violates the protocol.
    Malformed(String),
}

impl<T> Outcome<T> {
    pub fn done(&self) -> Option<&T> {
        match self {
            Self::Done(result) => Some(result),
            _ => None,
        }
    }
}

impl<T: fmt::Display> fmt::Display for Outcome<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(result) => result.fmt(f),
            Self::Refused(cause) => write!(f, "refused: {cause}"),
            Self::Unknown(cause) => write!(f, "unknown: {cause}"),
            Self::Malformed(cause) => write!(f, "malformed: {cause}"),
        }
    }
}
