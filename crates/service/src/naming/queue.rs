//! The changes that a node has taken from its providers, and has not yet sent to the log.

use std::collections::{BTreeSet, VecDeque};

use model::naming::{Cause, Change, NamingError};
use tokio::sync::oneshot;

/// An update of this size takes a few milliseconds to apply, which is how long it can hold up a config's write.
const UPDATE_BYTES_MAX: usize = 64 << 10;
/// Enough for 100,000 providers that register at once.
const QUEUED_BYTES_MAX: usize = 64 << 20;

pub struct QueuedChange {
    pub change: Change,
    /// The change's memory or the work to apply it, whichever is more.
    pub bytes: usize,
    /// `None` if nobody waits for the result.
    pub result: Option<oneshot::Sender<Result<(), NamingError>>>,
    /// Whether its session has had no change before.
    pub is_first: bool,
}

impl QueuedChange {
    pub fn new(change: Change) -> Self {
        Self { bytes: change.bytes(), change, result: None, is_first: false }
    }

    /// Whether it is too large to share an update.
    pub fn is_large(&self) -> bool {
        self.change.bytes() > UPDATE_BYTES_MAX
    }

    /// An SDK counts on a change to its session even after an error. Any other change must not take effect long
    /// after its caller has given up.
    pub fn is_abandoned(&self) -> bool {
        self.change.session().is_none() && self.result.as_ref().is_some_and(oneshot::Sender::is_closed)
    }
}

#[derive(Default)]
pub struct ChangeQueue {
    changes: VecDeque<QueuedChange>,
    bytes: usize,
    /// How many changes have ever left the queue.
    taken: u64,
}

impl ChangeQueue {
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    /// Only clients' requests are refused then. What the node adds itself is bounded by its sessions.
    pub fn is_full(&self) -> bool {
        self.bytes >= QUEUED_BYTES_MAX
    }

    pub fn push(&mut self, change: QueuedChange) {
        self.bytes += change.bytes;
        self.changes.push_back(change);
    }

    /// Returns the next changes that fit in one update, and at least one if there is any.
    pub fn take_update(&mut self) -> Vec<QueuedChange> {
        let (mut update, mut bytes) = (Vec::new(), 0);
        while let Some(next) =
            self.changes.pop_front_if(|next| bytes == 0 || bytes + next.bytes <= UPDATE_BYTES_MAX)
        {
            (self.bytes, self.taken) = (self.bytes - next.bytes, self.taken + 1);
            if !next.is_abandoned() {
                bytes += next.bytes;
                update.push(next);
            }
        }
        self.changes.shrink_to(2 * self.changes.len().max(64));
        update
    }

    /// Keeps only the changes that outlive a lease: those without a session, for which a caller waits. A provisional
    /// one would undo whatever its provider has done on other nodes since.
    pub fn drop_for_expiry(&mut self) {
        self.retain(|queued| queued.change.session().is_none() && queued.result.is_some());
    }

    /// Drops the changes of these sessions, and ends those of which a change has left the queue already.
    pub fn cancel_sessions(&mut self, sessions: &BTreeSet<u64>) {
        let mut sent = sessions.clone();
        self.retain(|queued| {
            let cancelled = queued.change.session().filter(|number| sessions.contains(number));
            cancelled.filter(|_| queued.is_first).map(|number| sent.remove(&number));
            cancelled.is_none()
        });
        for session in sent {
            self.push(QueuedChange::new(Change::End { session, cause: Cause::NoReconnection }));
        }
    }

    /// Returns a mark that [`Self::has_passed`] once all that is queued now has been taken.
    pub fn end(&self) -> u64 {
        self.taken + self.changes.len() as u64
    }

    pub fn has_passed(&self, mark: u64) -> bool {
        self.taken >= mark || self.changes.is_empty()
    }

    fn retain(&mut self, is_kept: impl FnMut(&QueuedChange) -> bool) {
        self.changes.retain(is_kept);
        self.bytes = self.changes.iter().map(|queued| queued.bytes).sum();
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use model::naming::ServiceKey;

    use super::*;

    #[test]
    fn a_cancelled_session_is_ended_only_if_the_log_may_know_it() {
        let confirm = |session| Change::Confirm { session, service: ServiceKey::new("", "", "a").unwrap() };
        let mut queue = ChangeQueue::default();
        for (session, is_first) in [(1, false), (2, true), (3, true), (2, false)] {
            queue.push(QueuedChange { is_first, ..QueuedChange::new(confirm(session)) });
        }
        queue.cancel_sessions(&[1, 2].into());
        let left = queue.take_update().into_iter().map(|queued| queued.change).collect_vec();
        assert_eq!(left, [confirm(3), Change::End { session: 1, cause: Cause::NoReconnection }]);
        assert_eq!(queue.bytes, 0);
    }
}
