//! The numbers that order all changes.

use std::fmt;
use std::fmt::Debug;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

/// Orders all writes and never repeats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Revision(pub u64);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// Names one change: the write that made it, and its place within that write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    pub revision: Revision,
    pub position: u32,
}

impl Version {
    /// More than any write has operations.
    const POSITIONS: u64 = 1_000_000;

    /// Both parts as one number, in the same order.
    pub fn number(self) -> u64 {
        self.revision.0 * Self::POSITIONS + u64::from(self.position)
    }

    pub fn from_number(number: u64) -> Self {
        Self { revision: Revision(number / Self::POSITIONS), position: (number % Self::POSITIONS) as u32 }
    }
}
