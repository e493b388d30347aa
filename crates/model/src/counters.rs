//! The counters from which revisions and config ids are taken.
//!
//! A restore or a forced recovery forgets some changes, and later changes must not reuse their numbers.
//! So each begins a new epoch, in which the counters start from a much higher value.

use serde::{Deserialize, Serialize};

use crate::config::record::{Config, ConfigId};
use crate::revision::Revision;

/// The least jump of a new epoch. It skips the numbers of a few lost changes even if the clock is behind.
const EPOCH_JUMP_MIN: u64 = 1_000_000;
/// The year 2096. A wrong clock must not use up the numbers.
const TIME_MS_MAX: u64 = 4_000_000_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub revision: Revision,
    /// Lower revisions belong to an earlier epoch, and may refer to changes that were lost.
    pub epoch_start: Revision,
    pub last_config_id: ConfigId,
}

impl Counters {
    pub fn next_revision(&mut self) -> Revision {
        self.revision.0 += 1;
        self.revision
    }
    /// Below this, [`Version::number`](super::Version::number) fits the signed 64 bits of clients.
    pub const MAX: u64 = 9_000_000_000_000;

    pub fn highest(&self) -> u64 {
        self.revision.0.max(self.last_config_id.0)
    }

    /// Returns the revision that a condition must name. A new epoch counts as a change to every config,
    /// because a client may have read an earlier revision from a history that was lost.
    pub fn revision_of(&self, config: &Config) -> Revision {
        config.version.revision.max(self.epoch_start)
    }

    /// The count of lost changes is unknown, so the time in milliseconds serves as an upper bound.
    pub fn of_new_epoch(highest_known: u64, time_ms: u64) -> Self {
        let start = (highest_known + EPOCH_JUMP_MIN).max(time_ms.min(TIME_MS_MAX));
        Self { revision: Revision(start), epoch_start: Revision(start), last_config_id: ConfigId(start) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_begins_above_all_that_is_known_whatever_the_clock_says() {
        let start = |highest, time_ms| Counters::of_new_epoch(highest, time_ms).revision.0;
        assert_eq!(start(7, 1_800_000_000_000), 1_800_000_000_000);
        assert_eq!(start(1_800_000_000_007, 0), 1_800_001_000_007);
        assert_eq!(start(7, u64::MAX), TIME_MS_MAX);
    }
}
