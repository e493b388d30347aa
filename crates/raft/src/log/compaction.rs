//! Purges old entries from the log. A node that needs one of them gets a snapshot instead.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;

use crate::apply::tracker::Applied;
use crate::local::node::LocalNode;
use crate::log::storage::LocalStorage;
use crate::raft_core::RaftCore;

/// The log's size is checked at start, and each time that 1/`STEPS` of either bound has been applied.
const STEPS: u64 = 10;
const BUILD_TIMEOUT: Duration = Duration::from_secs(5);

/// The log is purged when it passes either bound.
#[derive(Debug, Clone, Copy)]
pub struct LogRetention {
    pub entries: u64,
    pub bytes: u64,
}

/// Entries that must not be purged, whatever the bounds. If the entries after a snapshot were purged during
/// its transfer, the receiver would need another one, and under steady writes would never catch up.
#[derive(Clone, Default)]
pub struct LogPins(Arc<Mutex<Vec<Weak<u64>>>>);

impl LogPins {
    /// Keeps the entries from `index` on, until the returned value is dropped.
    pub fn pin(&self, index: u64) -> Arc<u64> {
        let (pin, mut pins) = (Arc::new(index), self.0.lock());
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&pin));
        pin
    }

    pub fn lowest(&self) -> u64 {
        self.0.lock().iter().filter_map(Weak::upgrade).map(|index| *index).min().unwrap_or(u64::MAX)
    }
}

/// Entries before `end`, and after the previous span.
struct LogSpan {
    end: u64,
    bytes: u64,
}

impl LogRetention {
    pub(crate) async fn enforce(
        self,
        local: Arc<LocalNode>,
        core: RaftCore,
        pins: LogPins,
    ) -> anyhow::Result<()> {
        let (applied, stored_bytes) = (&local.applied, local.with_storage(LocalStorage::stored_bytes).await);
        let mut last = applied.get();
        let mut spans = VecDeque::from([LogSpan { end: last.last.next_index(), bytes: stored_bytes }]);
        let mut first_wanted = 0;
        loop {
            first_wanted = self.trim(&mut spans).max(first_wanted);
            if let Some(last_dropped) = first_wanted.min(pins.lowest()).checked_sub(1) {
                purge_log(&local, &core, last_dropped).await?;
            }
            let now = applied.wait_until(|now| self.is_step_between(&last, now)).await;
            spans.push_back(LogSpan { end: now.last.next_index(), bytes: now.bytes - last.bytes });
            last = now;
        }
    }

    fn is_step_between(self, before: &Applied, after: &Applied) -> bool {
        after.last.next_index() - before.last.next_index() >= self.entries.div_ceil(STEPS)
            || after.bytes - before.bytes >= self.bytes.div_ceil(STEPS)
    }

    /// Forgets the spans beyond the bounds, and returns the first index to keep.
    fn trim(self, spans: &mut VecDeque<LogSpan>) -> u64 {
        let mut first = spans.back().map_or(0, |newest| newest.end.saturating_sub(self.entries));
        let mut bytes: u64 = spans.iter().map(|span| span.bytes).sum();
        while let Some(oldest) = spans.pop_front_if(|oldest| oldest.end <= first || bytes > self.bytes) {
            first = first.max(oldest.end);
            bytes -= oldest.bytes;
        }
        first
    }
}

/// Returns false if the disk is too full for that, as a sync of the state that runs out of space stops the node.
///
/// openraft purges only what a snapshot covers. If no snapshot is ready in time, the next step purges more.
pub async fn purge_log(local: &LocalNode, core: &RaftCore, last_dropped: u64) -> anyhow::Result<bool> {
    // The state is synced here, or the log's writer would have to do it, and hold up appends for that long.
    let applied = local.applied.get().last.next_index();
    let is_prepared = local.with_storage(move |storage| {
        let has_room = last_dropped < storage.durable_entries() || storage.engine().can_sync()?;
        has_room.then(|| storage.prepare_purge(last_dropped, applied)).transpose()
    });
    if is_prepared.await?.is_none() {
        return Ok(false);
    }

    let covered = |metrics: &openraft::RaftMetrics<_>| metrics.snapshot.next_index() > last_dropped;
    if !covered(&core.metrics().borrow_watched()) {
        core.trigger().snapshot().await?;
        core.wait(Some(BUILD_TIMEOUT)).metrics(covered, "a snapshot").await.ok();
    }
    core.trigger().purge_log(last_dropped).await?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_kept(spans: &[(u64, u64)]) -> u64 {
        let mut spans = spans.iter().map(|&(end, bytes)| LogSpan { end, bytes }).collect();
        LogRetention { entries: 100, bytes: 1000 }.trim(&mut spans)
    }

    #[test]
    fn the_tighter_bound_decides_and_an_earlier_process_counts() {
        assert_eq!(first_kept(&[(10, 500), (20, 500)]), 0);
        assert_eq!(first_kept(&[(10, 950), (20, 100)]), 10);
        assert_eq!(first_kept(&[(110, 1), (130, 1)]), 30);
        assert_eq!(first_kept(&[(110, 950), (130, 100)]), 110);
    }
}
