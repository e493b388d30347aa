//! Which configs change most.

use std::cmp::Reverse;

use itertools::Itertools;
use parking_lot::Mutex;

use super::ranking::Ranking;
use super::{METRICS, today};
use crate::domain::{Change, ChangeSink, ConfigKey};

/// Up to this many changed configs a week, the counts are exact.
pub const TRACKED_MAX: usize = 10_000;

/// Counts the changes that this process applies, since Monday in UTC.
pub struct ChangeCounts(Mutex<Week>);

struct Week {
    number: u64,
    ranking: Ranking<ConfigKey>,
}

impl Week {
    fn on(&mut self, day: u64) -> &mut Ranking<ConfigKey> {
        // Day 0 was a Thursday.
        let number = (day + 3) / 7;
        if number != self.number {
            *self = Self { number, ranking: Ranking::new(TRACKED_MAX) };
        }
        &mut self.ranking
    }
}

impl Default for ChangeCounts {
    fn default() -> Self {
        Self(Mutex::new(Week { number: 0, ranking: Ranking::new(TRACKED_MAX) }))
    }
}

impl ChangeCounts {
    pub fn top(&self, length: usize) -> Vec<(ConfigKey, u64)> {
        let mut week = self.0.lock();
        let top = week.on(today()).iter().k_smallest_by_key(length, |(key, count)| (Reverse(*count), *key));
        top.map(|(key, count)| (key.clone(), count)).collect()
    }
}

impl ChangeSink for ChangeCounts {
    fn accept(&self, changes: &[Change]) {
        let mut week = self.0.lock();
        let ranking = week.on(today());
        // What a snapshot or a restore brings is no publish.
        for (key, published_ms) in
            changes.iter().filter_map(|change| Some((&change.key, change.published_ms?)))
        {
            ranking.count(key);
            METRICS.nacos.notify_time.observe_since(published_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_start_anew_on_monday() {
        // 29 December 2025.
        const MONDAY: u64 = 20_451;
        let mut week = ChangeCounts::default().0.into_inner();
        week.on(MONDAY).count(&ConfigKey::new("", "G", "a").unwrap());
        assert_eq!([6, 7].map(|days| week.on(MONDAY + days).iter().count()), [1, 0]);
    }
}
