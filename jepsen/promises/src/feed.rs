//! The events of the change feed, as the history records them.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use crate::operation::{Key, Value};
use crate::record::CallRecord;
use crate::release::Revision;

pub const FEED_READERS: usize = 3;

/// A delivery starts when the feed is opened, and ends when the event arrives.
pub type Delivery = CallRecord<Resumption, Event>;

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resumption {
    After(Revision),
    LastEventId(Revision),
    FromNow,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Release(Revision, Vec<Change>),
    Progress(Revision),
    /// The node is unavailable, and ends the feed.
    Failure(Revision),
    /// The response violates the protocol, or claims that the revision has been compacted.
    Malformed(String),
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Change {
    pub part: usize,
    /// `None` for a removal.
    pub value: Option<Value>,
    /// The revision of the version that this change replaced.
    pub previous: Option<Revision>,
}

impl Event {
    pub fn id(&self) -> Option<Revision> {
        match *self {
            Self::Release(id, _) | Self::Progress(id) | Self::Failure(id) => Some(id),
            Self::Malformed(_) => None,
        }
    }

    pub fn release(&self) -> Option<(Revision, &[Change])> {
        match self {
            Self::Release(revision, changes) => Some((*revision, changes)),
            _ => None,
        }
    }
}

impl fmt::Display for Resumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(revision) => write!(f, "follow after {revision}"),
            Self::LastEventId(revision) => write!(f, "follow with Last-Event-ID {}", revision.0),
            Self::FromNow => write!(f, "follow from now"),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(revision, changes) => write!(f, "[{}] at {revision}", changes.iter().format(", ")),
            Self::Progress(revision) => write!(f, "progress to {revision}"),
            Self::Failure(revision) => write!(f, "failure at {revision}"),
            Self::Malformed(cause) => write!(f, "malformed: {cause}"),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.map_or("removed".into(), |value| value.0.to_string());
        write!(f, "{} {value}", Key::Part(self.part))?;
        self.previous.map_or(Ok(()), |previous| write!(f, " over {previous}"))
    }
}
