//! Counts which keys change most often in a week.

use std::cmp::Reverse;
use std::hash::Hash;

use base::env::Env;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::metrics::nacos::today;
use crate::metrics::ranking::Ranking;

/// Up to this many changed keys a week, the counts are exact.
pub const TRACKED_MAX: usize = 10_000;

/// Counts the changes that this process applies, since Monday in UTC.
pub struct WeeklyCounts<K> {
    env: Env,
    /// The number of the week, and its counts.
    week: Mutex<(u64, Ranking<K>)>,
}

impl<K: Clone + Ord + Hash> WeeklyCounts<K> {
    pub fn new(env: Env) -> Self {
        Self { env, week: (0, Ranking::new(TRACKED_MAX)).into() }
    }

    pub fn count(&self, key: &K) {
        self.on(today(&self.env), |ranking| ranking.count(key));
    }

    pub fn top(&self, length: usize) -> Vec<(K, u64)> {
        self.on(today(&self.env), |ranking| {
            let top = ranking.iter().k_smallest_by_key(length, |(key, count)| (Reverse(*count), *key));
            top.map(|(key, count)| (key.clone(), count)).collect()
        })
    }

    fn on<T>(&self, day: u64, read: impl FnOnce(&mut Ranking<K>) -> T) -> T {
        // Day 0 was a Thursday.
        let (number, mut week) = ((day + 3) / 7, self.week.lock());
        if number != week.0 {
            *week = (number, Ranking::new(TRACKED_MAX));
        }
        read(&mut week.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_reset_on_monday() {
        // 29 December 2025.
        const MONDAY: u64 = 20_451;
        let counts = WeeklyCounts::new(Env::system());
        counts.on(MONDAY, |ranking| ranking.count(&"a"));
        assert_eq!([6, 7].map(|days| counts.on(MONDAY + days, |ranking| ranking.iter().count())), [1, 0]);
    }
}
