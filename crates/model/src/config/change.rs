//! What apply reports about each config that it changes.

use std::fmt::Debug;

use crate::config::key::ConfigKey;
use crate::config::variant::ConfigEntries;
use crate::revision::Revision;

/// What a key holds before and after a write or a snapshot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub key: ConfigKey,
    pub before: ConfigEntries,
    pub after: ConfigEntries,
    /// That of the write, or of the snapshot.
    pub revision: Revision,
    /// As in [`Origin`](super::Origin). `None` for a snapshot.
    pub published_ms: Option<u64>,
}

impl Change {
    /// Whether the config has been created or removed. Its variants do not count.
    pub fn alters_presence(&self) -> bool {
        self.before.base().is_some() != self.after.base().is_some()
    }
}
