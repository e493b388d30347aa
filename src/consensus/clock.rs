//! Compares the members' clocks, and gives commands the majority's time.

use itertools::Itertools;

use super::{ClusterStatus, MemberStatus};
use crate::clock::{MajorityClock, SKEW_MS_MAX};
use crate::domain::{Chunk, Command, Origin, Parcel, Write};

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

/// Expiry goes by the times in the log. A write from a node whose clock is behind would expire at once.
pub fn correct_time(command: &mut Command, clock: &MajorityClock) {
    match command {
        Command::Request(_, inner) => correct_time(inner, clock),
        Command::Write(Write { origin: Origin { time_ms, .. }, .. })
        | Command::Commit { origin: Origin { time_ms, .. }, .. }
        | Command::Stage { chunk: Chunk { time_ms, .. }, .. }
        | Command::StageBackup { parcel: Parcel { time_ms, .. }, .. } => *time_ms = clock.corrected(*time_ms),
        _ => {}
    }
}
