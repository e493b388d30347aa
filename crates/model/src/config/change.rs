//! What apply reports about each config that it changes.

use crate::config::key::ConfigKey;
use crate::config::variant::ConfigEntries;
use crate::revision::Revision;

/// The entries of a key before and after a write, or the installation of a snapshot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub key: ConfigKey,
    pub before: ConfigEntries,
    pub after: ConfigEntries,
    /// The revision of the write or of the snapshot.
    pub revision: Revision,
    /// The time in the write's [`Origin`](super::Origin). `None` for a snapshot.
    pub published_ms: Option<u64>,
}

impl Change {
    /// Whether the config has been created or removed. Its variants do not count.
    pub fn alters_presence(&self) -> bool {
        self.before.base().is_some() != self.after.base().is_some()
    }
}
