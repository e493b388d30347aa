//! Releases and batch reads, as the history has them.
//!
//! Each release publishes or removes all of a few configs, its parts. So the state after it is known
//! whatever came before, and each part names the release that wrote it.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::operation::{PARTS, Value};
use crate::record::{CallRecord, Outcome};

/// The others are never removed.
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
    /// That of the release which this one must follow directly.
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
    /// Before all changes. No config has it.
    pub const ZERO: Self = Self(0);
}

impl Changes {
    /// What the parts hold afterwards.
    pub fn result(self) -> [Option<Value>; PARTS] {
        std::array::from_fn(|part| (!self.removes || part != REMOVABLE_PART).then_some(self.value))
    }
}

impl Batch {
    /// Stands for all parts, if the batch is whole.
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
