use std::io;
use std::sync::Arc;

use super::{Accounts, ConfigKey, Editions, Revision};

/// What a key holds before and after a write or a snapshot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub key: ConfigKey,
    pub before: Editions,
    pub after: Editions,
    /// That of the write, or of the snapshot.
    pub revision: Revision,
    /// As in [`Origin`](super::Origin). `None` for a snapshot.
    pub published_ms: Option<u64>,
}

impl Change {
    /// Whether the config has been created or removed. Its variants do not count.
    pub fn alters_presence(&self) -> bool {
        self.before.formal().is_some() != self.after.formal().is_some()
    }
}

/// Something that apply keeps in step with the state.
pub trait ChangeSink: Send + Sync {
    /// Called in log order, once the changes can be read and before any of them is acknowledged
    /// on this node. It must not wait for a disk or a socket.
    fn accept(&self, changes: &[Change]);

    /// Likewise, when the accounts may have changed.
    fn accept_accounts(&self, _accounts: &Arc<Accounts>) {}
}

/// Compares what one node has derived from its state with that state.
pub trait DumpMender: Send + Sync {
    /// Returns how many CacheItems and files were wrong. It needs a thread of its own.
    fn mend(&self) -> io::Result<u64>;
}
