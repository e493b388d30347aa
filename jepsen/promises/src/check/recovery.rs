//! Once a majority is up and connected, writes resume in good time.

use std::time::Duration;

use super::verdict::{Findings, Violation, seconds};
use crate::history::{Expectation, History};
use crate::operation::{Answer, Time};

pub const GAP_MAX: Duration = Duration::from_secs(5);

pub fn check(history: &History) -> Findings {
    let violations = history.expected_writes.iter().filter_map(|Expectation { at, phase }| {
        let outcome = match gap(history, *at) {
            Some(gap) if gap <= GAP_MAX => return None,
            Some(gap) => format!("took {} to resume", seconds(gap)),
            None => "never resumed".into(),
        };
        Some(Violation::new(format!("writes {outcome} after {}, {phase}", seconds(*at)), []))
    });
    let (expectations, slowest) = (history.expected_writes.len(), seconds(slowest(history)));
    (format!("in {expectations} checks the longest wait for a write was {slowest}"), violations.collect())
}

pub fn slowest(history: &History) -> Duration {
    history
        .expected_writes
        .iter()
        .filter_map(|expectation| gap(history, expectation.at))
        .max()
        .unwrap_or_default()
}

/// Returns the delay until the first acknowledgement of a write that was invoked after `time`.
fn gap(history: &History, time: Time) -> Option<Duration> {
    let writes = history.all_operations().filter(|write| write.answer == Answer::Done && write.start >= time);
    writes.map(|write| write.end - time).min()
}
