//! Releases and batch reads, as the history records them.
//!
//! Each release publishes or removes every one of a few configs, its parts. The state after it is therefore
//! independent of earlier releases, and each part identifies the release that wrote it.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::operation::{PARTS, Value};
use crate::record::{CallRecord, Outcome};

/// The other parts are never removed.
pub const REMOVABLE_PART: usize = 1;

pub type Release = CallRecord<Changes, Outcome<Revision>>;
pub type BatchRead = CallRecord<ReadParts, Outcome<Batch>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Changes {
    pub value: Value,
    /// Whether the removable part is removed, and not published.
    pub removes: bool,
    /// The revision of the release that this one must directly follow.
    pub if_revision: Option<Revision>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct ReadParts;

#[derive(Debug, Clone, Serialize)]
pub struct Batch {
    pub revision: Revision,
    pub parts: [Option<Version>; PARTS],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Version {
    pub value: Value,
    pub revision: Revision,
}

impl Revision {
    /// This revision precedes all changes, so no config has it.
    pub const ZERO: Self = Self(0);
}

impl Changes {
    /// What the parts hold afterwards.
    pub fn result(self) -> [Option<Value>; PARTS] {
        std::array::from_fn(|part| (!self.removes || part != REMOVABLE_PART).then_some(self.value))
    }
}

impl Batch {
    /// Returns the newest version, which all parts share if the read was atomic.
    pub fn newest(&self) -> Option<Version> {
        self.parts.into_iter().flatten().max_by_key(|version| version.revision)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "revision {}", self.0)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.result().map(|part| part.map_or("removed".into(), |value| value.0.to_string()));
        write!(f, "release [{}]", parts.join(", "))?;
        self.if_revision.map_or(Ok(()), |revision| write!(f, " if at {revision}"))
    }
}

impl fmt::Display for ReadParts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("batch read")
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |Version { value, revision }| format!("{} of {revision}", value.0);
        let mut parts = self.parts.iter().map(|part| part.map_or("absent".into(), show));
        write!(f, "[{}] at {}", parts.join(", "), self.revision)
    }
}
