//! Counts which configs change most often.

use std::cmp::Reverse;
use std::sync::Arc;

use base::env::Env;
use itertools::Itertools;
use model::config::{Change, ConfigKey};
use parking_lot::Mutex;
use store::ConfigObserver;

use crate::metrics::nacos::today;
use crate::metrics::node::NodeMetrics;
use crate::metrics::ranking::Ranking;

/// Up to this many changed configs a week, the counts are exact.
pub const TRACKED_MAX: usize = 10_000;

/// Counts the changes that this process applies, since Monday in UTC.
pub struct ChangeCounts {
    env: Env,
    metrics: Arc<NodeMetrics>,
    week: Mutex<Week>,
}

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

impl Default for Week {
    fn default() -> Self {
        Self { number: 0, ranking: Ranking::new(TRACKED_MAX) }
    }
}

impl ChangeCounts {
    pub fn new(env: Env, metrics: Arc<NodeMetrics>) -> Self {
        Self { env, metrics, week: Mutex::default() }
    }

    pub fn top(&self, length: usize) -> Vec<(ConfigKey, u64)> {
        let mut week = self.week.lock();
        let top = week
            .on(today(&self.env))
            .iter()
            .k_smallest_by_key(length, |(key, count)| (Reverse(*count), *key));
        top.map(|(key, count)| (key.clone(), count)).collect()
    }
}

impl ConfigObserver for ChangeCounts {
    fn configs_changed(&self, changes: &[Change]) {
        let mut week = self.week.lock();
        let (ranking, now_ms) = (week.on(today(&self.env)), self.env.now_ms());
        // A change from a snapshot or a restore is not a publish, and has no time.
        for (key, published_ms) in
            changes.iter().filter_map(|change| Some((&change.key, change.published_ms?)))
        {
            ranking.count(key);
            self.metrics.nacos.notify_time.observe_between(published_ms, now_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_reset_on_monday() {
        // 29 December 2025.
        const MONDAY: u64 = 20_451;
        let mut week = Week::default();
        week.on(MONDAY).count(&ConfigKey::new("", "G", "a").unwrap());
        assert_eq!([6, 7].map(|days| week.on(MONDAY + days).iter().count()), [1, 0]);
    }
}
