//! All answers that are not marked stale are linearizable, and the mark is used only where it may be.

use std::time::Duration;

use itertools::Itertools;

use super::key_history::KeyHistory;
use super::linearizable::{self, Linearizability};
use super::verdict::{Findings, Violation, seconds};
use crate::history::History;
use crate::operation::{Answer, Key, Operation, Time};

const TIMEOUT_PER_KEY: Duration = Duration::from_secs(60);

/// A node serves stale reads after 5 s without a quorum. One second is left for measurement error.
const STALE_AFTER_MIN: Duration = Duration::from_secs(4);

pub fn check(history: &History) -> Findings {
    let violations = history.operations.iter().filter_map(|(key, operations)| match key {
        Key::Register(_) | Key::Unique(_) | Key::Retried(_) => search(*key, operations, TIMEOUT_PER_KEY),
        // These keys live for the whole run, and collect too many unknown writes for a search.
        Key::Watched(_) | Key::Hot | Key::Part(_) => {
            operations.iter().filter(|read| read.answer.seen_fresh().is_some()).find_map(|read| {
                let write = KeyHistory(operations).missed_by(read)?;
                Some(Violation::new(format!("{} served an old value of {key}", read.node), [write, read]))
            })
        }
    });
    let stale = history.all_operations().filter(|read| matches!(read.answer, Answer::Stale(_))).collect_vec();
    let forbidden = stale.iter().filter(|read| !may_be_stale(history, read));
    let forbidden = forbidden
        .map(|&read| Violation::new(format!("{} served a stale copy where it may not", read.node), [read]));
    let summary =
        format!("{} keys, leaving out {} answers marked stale", history.operations.len(), stale.len());
    (summary, violations.chain(forbidden).collect())
}

fn may_be_stale(history: &History, read: &Operation) -> bool {
    let just_had_quorum =
        |&quorum_time: &Time| quorum_time <= read.start && read.end < quorum_time + STALE_AFTER_MIN;
    !history.strict && !history.quorum_times.iter().any(just_had_quorum)
}

pub fn search(key: Key, operations: &[Operation], timeout: Duration) -> Option<Violation> {
    match linearizable::check(operations, timeout) {
        Linearizability::Holds => None,
        Linearizability::Violated { evidence } => Some(Violation::new(
            format!("no order of the calls on {key} explains the last answer here"),
            evidence,
        )),
        Linearizability::TimedOut => {
            Some(Violation::new(format!("the search on {key} timed out after {}", seconds(timeout)), []))
        }
    }
}
