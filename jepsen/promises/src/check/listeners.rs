//! Checks that listeners get every acknowledged write in time, and go backwards only by a stale read.

use std::time::Duration;

use itertools::{Itertools, iproduct};

use super::key_history::KeyHistory;
use super::verdict::{Findings, Violation, seconds};
use crate::history::{Expectation, History};
use crate::operation::{Key, Time};

pub const DELAY_MAX: Duration = Duration::from_secs(15);

pub fn check(history: &History, listeners: usize) -> Findings {
    let (mut fetches, mut violations) = (0, Vec::new());
    for ((key, operations), listener) in iproduct!(watched(history), 0..listeners) {
        fetches += operations.fetches(listener).count();
        let unmarked = operations.fetches(listener).filter(|read| read.answer.seen_fresh().is_some());
        for (before, after) in unmarked.tuple_windows() {
            let write = before.answer.seen().flatten().and_then(|value| operations.write_of(value));
            if !operations.can_follow(after, write) {
                let text = format!("listener {listener} went backwards on {key}");
                violations.push(Violation::new(text, [before, after]));
            }
        }
        for Expectation { at, phase } in &history.expected_deliveries {
            if operations.caught_up_at(listener, *at).is_none_or(|time| time > *at + DELAY_MAX) {
                let held = operations.fetches(listener).take_while(|read| read.end <= *at + DELAY_MAX).last();
                let (limit, due) = (seconds(DELAY_MAX), seconds(*at));
                let text =
                    format!("listener {listener} was still behind on {key} {limit} after {due}, {phase}");
                violations
                    .push(Violation::new(text, held.into_iter().chain(operations.last_acknowledged(*at))));
            }
        }
    }
    let (expectations, slowest) = (history.expected_deliveries.len(), seconds(slowest(history, listeners)));
    (format!("{fetches} fetches; in {expectations} checks the slowest listener took {slowest}"), violations)
}

pub fn slowest(history: &History, listeners: usize) -> Duration {
    let cases = iproduct!(watched(history), 0..listeners, &history.expected_deliveries);
    let delays =
        cases.filter_map(|((_, key), listener, due)| Some(key.caught_up_at(listener, due.at)? - due.at));
    delays.max().unwrap_or_default()
}

pub fn all_caught_up(history: &History, listeners: usize, due: Time) -> bool {
    watched(history).all(|(_, operations)| operations.all_caught_up(listeners, due))
}

fn watched(history: &History) -> impl Iterator<Item = (Key, KeyHistory<'_>)> + Clone {
    history
        .operations
        .range(Key::Watched(0)..=Key::Watched(u64::MAX))
        .map(|(key, operations)| (*key, KeyHistory(operations)))
}
