//! The time by a majority of the voters. One wrong clock must not expire history.

use std::time::UNIX_EPOCH;

use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ClusterStatus, MemberStatus};
use crate::domain::{AccountEdit, Chunk, Command, Origin, Parcel, Write};

/// Clocks that are closer count as the same. A probe may take a second, which a reading is then off by.
const SKEW_MS_MAX: u64 = 5000;

/// A node's wall clock at one moment. It goes on by this node's monotonic clock.
#[derive(Debug, Clone, Copy)]
pub struct ClockReading {
    time_ms: u64,
    taken: Instant,
}

impl ClockReading {
    pub(super) fn new(time_ms: u64) -> Self {
        Self { time_ms, taken: Instant::now() }
    }

    pub(super) fn own() -> Self {
        Self::new(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.time_ms.saturating_add(self.taken.elapsed().as_millis() as u64)
    }
}

impl ClusterStatus {
    /// Unix time, unless no majority of the voters answers with the same.
    pub fn majority_time_ms(&self) -> Option<u64> {
        let (times, median) = (self.voter_times(), self.median_time_ms()?);
        self.is_majority(times.iter().filter(|time| time.abs_diff(median) <= SKEW_MS_MAX).count())
            .then_some(median)
    }

    /// How far the member's clock is ahead of the median of the voters' clocks.
    pub fn clock_skew_ms(&self, member: &MemberStatus) -> Option<i64> {
        member.live()?.clock?.now_ms().checked_signed_diff(self.median_time_ms()?)
    }

    pub(super) fn has_skewed_clock(&self, member: &MemberStatus) -> bool {
        self.clock_skew_ms(member).is_some_and(|skew| skew.unsigned_abs() > SKEW_MS_MAX)
    }

    fn median_time_ms(&self) -> Option<u64> {
        let times = self.voter_times();
        self.is_majority(times.len()).then(|| times[(times.len() - 1) / 2])
    }

    fn voter_times(&self) -> Vec<u64> {
        let voters = self.members.iter().filter(|member| member.voter);
        voters.filter_map(|voter| Some(voter.live()?.clock?.now_ms())).sorted().collect()
    }

    fn is_majority(&self, count: usize) -> bool {
        2 * count > self.members.iter().filter(|member| member.voter).count()
    }
}

/// The last time on which a majority agreed.
#[derive(Default)]
pub struct MajorityClock(Mutex<Option<ClockReading>>);

impl MajorityClock {
    pub fn update(&self, status: &ClusterStatus) {
        if let Some(time_ms) = status.majority_time_ms() {
            *self.0.lock() = Some(ClockReading::new(time_ms));
        }
    }

    /// Expiry goes by the times in the log. A write from a node whose clock is behind would expire at once.
    pub fn correct(&self, command: &mut Command) {
        let agreed = self.0.lock().as_ref().map(ClockReading::now_ms);
        let corrected =
            |own_ms: u64| agreed.filter(|agreed| agreed.abs_diff(own_ms) > SKEW_MS_MAX).unwrap_or(own_ms);
        match command {
            Command::Request(_, inner) => self.correct(inner),
            Command::Write(Write { origin: Origin { time_ms, .. }, .. })
            | Command::Commit { origin: Origin { time_ms, .. }, .. }
            | Command::Stage { chunk: Chunk { time_ms, .. }, .. }
            | Command::StageBackup { parcel: Parcel { time_ms, .. }, .. } => *time_ms = corrected(*time_ms),
            Command::EditAccounts(AccountEdit::LogOut { now, .. }) => {
                *now = corrected(now.saturating_mul(1000)) / 1000
            }
            _ => {}
        }
    }
}
