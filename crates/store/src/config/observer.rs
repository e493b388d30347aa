//! The observers of config changes.

use std::io;
use std::sync::Arc;

use itertools::Itertools;
use model::config::Change;

use crate::config::view::{ConfigView, join};

/// The changes from a snapshot or a restore are reported in batches of this size.
const CHANGES_MAX: usize = 1024;

/// The target under which each step of a change is logged, with its revision.
pub const CHANGE_LOG: &str = "raftconf::change";

pub trait ConfigObserver: Send + Sync {
    /// Called in log order, after the changes can be read and before this node counts them as applied. It
    /// must not block on a disk or a socket.
    fn configs_changed(&self, changes: &[Change]);

    /// Whether this many changes are sure to take it only milliseconds, so that Raft's thread can report them.
    fn is_quick_for(&self, _changes: usize) -> bool {
        true
    }
}

pub(crate) fn notify(observers: &[Arc<dyn ConfigObserver>], changes: &[Change]) {
    for Change { key, revision, .. } in changes {
        tracing::debug!(target: CHANGE_LOG, revision = revision.0, %key, "applied");
    }
    observers.iter().for_each(|observer| observer.configs_changed(changes));
}

/// Reports each config that differs between two whole states, removals included.
pub(crate) fn notify_of_difference(
    observers: &[Arc<dyn ConfigObserver>],
    before: &ConfigView,
    after: &ConfigView,
) -> io::Result<()> {
    let revision = after.counters()?.revision;
    let changes = join(before.all_entries(), after.all_entries())
        .filter_ok(|(_, before, after)| before != after)
        .map_ok(|(key, before, after)| Change {
            key,
            before: before.unwrap_or_default(),
            after: after.unwrap_or_default(),
            revision,
            published_ms: None,
        });
    for piece in &changes.chunks(CHANGES_MAX) {
        notify(observers, &piece.collect::<io::Result<Vec<_>>>()?);
    }
    Ok(())
}
