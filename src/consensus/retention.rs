//! How much of the log is kept for nodes that lag. One that needs more gets a snapshot.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{LogIdOptionExt, SnapshotPolicy};
use parking_lot::Mutex;

use super::Raft;
use super::progress::{Applied, Progress};

/// The log is looked at on starting, and each time this share of a bound has been applied.
const STEPS: u64 = 10;
const BUILD_TIMEOUT: Duration = Duration::from_secs(5);

/// The log is cut back when it passes either bound.
#[derive(Debug, Clone, Copy)]
pub struct LogRetention {
    pub entries: u64,
    pub bytes: u64,
}

/// Entries that must stay, whatever the bounds. Were they purged while a snapshot is on its way,
/// the receiver would need another at once, and under steady writes would never catch up.
#[derive(Clone, Default)]
pub struct Pins(Arc<Mutex<Vec<Weak<u64>>>>);

impl Pins {
    /// Keeps the entries from `index` on, for as long as the result lives.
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

/// Entries before `end`, and after the previous stretch.
struct Stretch {
    end: u64,
    bytes: u64,
}

impl LogRetention {
    /// openraft's own policy knows neither bytes nor pins.
    pub(super) fn turn_off_in(config: &mut openraft::Config) {
        config.snapshot_policy = SnapshotPolicy::Never;
        config.max_in_snapshot_log_to_keep = u64::MAX;
    }

    /// `stored_bytes` is what earlier processes have left in the log.
    pub(super) async fn enforce(
        self,
        raft: Raft,
        progress: Arc<Progress>,
        pins: Pins,
        stored_bytes: u64,
    ) -> anyhow::Result<()> {
        let mut last = progress.applied();
        let mut stretches = VecDeque::from([Stretch { end: last.last.next_index(), bytes: stored_bytes }]);
        let mut first_wanted = 0;
        loop {
            first_wanted = self.trim(&mut stretches).max(first_wanted);
            if let Some(last_dropped) = first_wanted.min(pins.lowest()).checked_sub(1) {
                purge(&raft, last_dropped).await?;
            }
            let now = progress.wait_until(|now| self.is_step_between(&last, now)).await;
            stretches.push_back(Stretch { end: now.last.next_index(), bytes: now.bytes - last.bytes });
            last = now;
        }
    }

    fn is_step_between(self, before: &Applied, after: &Applied) -> bool {
        after.last.next_index() - before.last.next_index() >= self.entries.div_ceil(STEPS)
            || after.bytes - before.bytes >= self.bytes.div_ceil(STEPS)
    }

    /// Forgets the stretches beyond the bounds, and returns the first index to keep.
    fn trim(self, stretches: &mut VecDeque<Stretch>) -> u64 {
        let mut first = stretches.back().map_or(0, |newest| newest.end.saturating_sub(self.entries));
        let mut bytes: u64 = stretches.iter().map(|stretch| stretch.bytes).sum();
        while let Some(oldest) = stretches.pop_front_if(|oldest| oldest.end <= first || bytes > self.bytes) {
            first = first.max(oldest.end);
            bytes -= oldest.bytes;
        }
        first
    }
}

/// openraft purges only what a snapshot covers. If none is ready in time, the next step makes up.
pub async fn purge(raft: &Raft, last_dropped: u64) -> anyhow::Result<()> {
    let covered = |metrics: &openraft::RaftMetrics<_>| metrics.snapshot.next_index() > last_dropped;
    if !covered(&raft.metrics().borrow_watched()) {
        raft.trigger().snapshot().await?;
        raft.wait(Some(BUILD_TIMEOUT)).metrics(covered, "a snapshot").await.ok();
    }
    Ok(raft.trigger().purge_log(last_dropped).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_kept(stretches: &[(u64, u64)]) -> u64 {
        let mut stretches = stretches.iter().map(|&(end, bytes)| Stretch { end, bytes }).collect();
        LogRetention { entries: 100, bytes: 1000 }.trim(&mut stretches)
    }

    #[test]
    fn the_tighter_bound_decides_and_an_earlier_process_counts() {
        assert_eq!(first_kept(&[(10, 500), (20, 500)]), 0);
        assert_eq!(first_kept(&[(10, 950), (20, 100)]), 10);
        assert_eq!(first_kept(&[(110, 1), (130, 1)]), 30);
        assert_eq!(first_kept(&[(110, 950), (130, 100)]), 110);
    }
}
