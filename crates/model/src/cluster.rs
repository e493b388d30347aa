//! What a cluster has agreed about itself, apart from who its members are.

use std::collections::BTreeSet;
use std::fmt;
use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use crate::config::namespace_id::NamespaceId;
use crate::revision::Revision;

/// Names a set of commands. A node stops at one that it does not know, so a cluster takes a new set
/// into use only when all its members know it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommandVersion(pub u32);

impl CommandVersion {
    pub const FIRST: Self = Self(1);
    /// Verification, restore and recovery.
    pub const OPERATIONS: Self = Self(2);
    /// Canaries, conditions on a revision, and validation.
    pub const RELEASES: Self = Self(3);
    /// Request headers, logouts, token secrets, grants on all services, and what a folder owns.
    pub const SAFE_DEFAULTS: Self = Self(4);
    pub const LATEST: Self = Self::SAFE_DEFAULTS;
}

impl Default for CommandVersion {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for CommandVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// What the last comparisons of the members' states have found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarms {
    /// The ids of those that differ from a majority of the voters.
    pub diverged: BTreeSet<u64>,
    /// Where members differed, and no majority showed which of them were right.
    pub undecided_at: Option<Revision>,
}

/// What one comparison of the members' states has found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerificationResult {
    /// The log index of its checkpoint. Two checkpoints can share a revision, so this orders them.
    pub check_index: u64,
    /// The ids of the members that agree with a majority of the voters, and of those that differ from it.
    pub agreeing: BTreeSet<u64>,
    pub differing: BTreeSet<u64>,
    /// Its revision, if members differed and no majority agreed.
    pub undecided_at: Option<Revision>,
}

impl Alarms {
    /// An alarm stands until a comparison shows that its cause is gone. Removing the member does not end
    /// it, as that could be added again with the same data. Comparisons may end out of order, so one
    /// whose checkpoint is before `latest_index` raises alarms but clears none.
    pub fn updated(mut self, result: &VerificationResult, latest_index: u64) -> Self {
        if result.check_index >= latest_index && !result.agreeing.is_empty() {
            self.diverged.retain(|id| !result.agreeing.contains(id));
            self.undecided_at = None;
        }
        self.diverged.extend(&result.differing);
        self.undecided_at = self.undecided_at.or(result.undecided_at);
        self
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterSettings {
    pub commands: CommandVersion,
    pub alarms: Alarms,
    /// Where the syntax is checked for Nacos clients too.
    pub validated: BTreeSet<NamespaceId>,
}
