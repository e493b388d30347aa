//! An operation is one call of a client on one key, with its answer.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

/// The number of configs that each release writes.
pub const PARTS: usize = 4;

/// The time since the run began, on the clock that all clients share.
pub type Time = Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Key {
    /// Read, published, compared and removed by all workers.
    Register(u64),
    /// Published once.
    Unique(u64),
    /// Written by the nemesis alone, around a retry or a write that resembles one.
    Retried(u64),
    /// Listened to.
    Watched(u64),
    /// Published by all workers, and never removed.
    Hot,
    /// Written only by releases, which the history records separately from operations.
    Part(usize),
}

/// Each write of a run has a unique value, so a read identifies the write that it saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Value(pub u64);

impl Value {
    /// The first values stand for large contents, so that a snapshot has several chunks.
    pub const LARGE_VALUES: u64 = 12;
    const LARGE_BYTES: usize = 200_000;
    /// Values from here on stand for contents that make a release exceed 1 MiB, so it is sent in chunks.
    const CHUNKED_FROM: u64 = 1_000_000_000;
    const CHUNKED_BYTES: usize = (1 << 20) / PARTS + 1000;

    pub fn chunked(self) -> Self {
        Self(Self::CHUNKED_FROM + self.0)
    }

    pub fn is_chunked(self) -> bool {
        self.0 >= Self::CHUNKED_FROM
    }

    pub fn content(self) -> String {
        let line = format!("{}\n", self.0);
        match self.0 {
            ..Self::LARGE_VALUES => line.repeat(Self::LARGE_BYTES / line.len()),
            Self::CHUNKED_FROM.. => line.repeat(Self::CHUNKED_BYTES / line.len()),
            _ => line,
        }
    }

    pub fn of(content: &str) -> Option<Self> {
        content.lines().next()?.parse().ok().map(Self).filter(|value| value.content() == content)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Call {
    Read,
    Publish(Value),
    /// As in Nacos, it also succeeds on an absent config.
    CompareAndSet {
        expected: Value,
        value: Value,
    },
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Found(Value),
    Stale(Value),
    Absent,
    Done,
    Mismatch,
    Refused(String),
    Unknown(String),
    /// The response violates the protocol.
    Malformed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientId {
    Worker(usize),
    Listener(usize),
    HotKeyReader(usize),
    ReleaseWriter(usize),
    BatchReader(usize),
    FeedReader(usize),
    Provider(usize),
    Subscriber(usize),
    Nemesis,
    /// Reads everything from every node, once the faults are over.
    FinalReader,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Operation {
    #[serde(serialize_with = "seconds")]
    pub start: Time,
    #[serde(serialize_with = "seconds")]
    pub end: Time,
    /// When the last try began, if there were several.
    #[serde(serialize_with = "some_seconds", skip_serializing_if = "Option::is_none")]
    pub retried: Option<Time>,
    pub who: ClientId,
    /// The node that received the last try.
    pub node: NodeIndex,
    pub key: Key,
    pub call: Call,
    pub answer: Answer,
}

/// Counts from 0, and is shown as the node's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeIndex(pub usize);

impl Call {
    /// Returns what the key holds if this call takes effect, or `None` for a read.
    pub fn result(self) -> Option<Option<Value>> {
        match self {
            Self::Read => None,
            Self::Publish(value) | Self::CompareAndSet { value, .. } => Some(Some(value)),
            Self::Remove => Some(None),
        }
    }
}

impl Answer {
    /// Returns what a read has seen, even if it is marked stale.
    pub fn seen(&self) -> Option<Option<Value>> {
        match *self {
            Self::Found(value) | Self::Stale(value) => Some(Some(value)),
            Self::Absent => Some(None),
            _ => None,
        }
    }

    /// Returns what a read has seen, unless it is marked stale.
    pub fn seen_fresh(&self) -> Option<Option<Value>> {
        self.seen().filter(|_| !matches!(self, Self::Stale(_)))
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Unknown(_) | Self::Malformed(_))
    }
}

impl Operation {
    /// Returns the latest time at which a write can take effect, or `None` if it certainly does not.
    pub fn effective_by(&self) -> Option<Time> {
        self.call.result()?;
        match self.answer {
            Answer::Done => Some(self.end),
            Answer::Unknown(_) | Answer::Malformed(_) => Some(Time::MAX),
            _ => None,
        }
    }
}

pub fn seconds<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

fn some_seconds<S: Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs_f64()).serialize(serializer)
}

impl Serialize for NodeIndex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for NodeIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "n{}", self.0 + 1)
    }
}

/// A key is displayed as its data id.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(number) => write!(f, "register-{number}"),
            Self::Unique(number) => write!(f, "unique-{number}"),
            Self::Retried(number) => write!(f, "retried-{number}"),
            Self::Watched(number) => write!(f, "watched-{number}"),
            Self::Hot => write!(f, "hot-key"),
            Self::Part(number) => write!(f, "part-{number}"),
        }
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Worker(number) => write!(f, "worker {number}"),
            Self::Listener(number) => write!(f, "listener {number}"),
            Self::HotKeyReader(number) => write!(f, "hot key reader {number}"),
            Self::ReleaseWriter(number) => write!(f, "release writer {number}"),
            Self::BatchReader(number) => write!(f, "batch reader {number}"),
            Self::FeedReader(number) => write!(f, "feed reader {number}"),
            Self::Provider(number) => write!(f, "provider {number}"),
            Self::Subscriber(number) => write!(f, "subscriber {number}"),
            Self::Nemesis => write!(f, "nemesis"),
            Self::FinalReader => write!(f, "final reader"),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read => write!(f, "read"),
            Self::Publish(value) => write!(f, "publish {}", value.0),
            Self::CompareAndSet { expected, value } => write!(f, "set {} if {}", value.0, expected.0),
            Self::Remove => write!(f, "remove"),
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found(value) => write!(f, "{}", value.0),
            Self::Stale(value) => write!(f, "{}, marked stale", value.0),
            Self::Absent => write!(f, "not found"),
            Self::Done => write!(f, "done"),
            Self::Mismatch => write!(f, "no match"),
            Self::Refused(cause) => write!(f, "refused: {cause}"),
            Self::Unknown(cause) => write!(f, "unknown: {cause}"),
            Self::Malformed(cause) => write!(f, "malformed: {cause}"),
        }
    }
}
