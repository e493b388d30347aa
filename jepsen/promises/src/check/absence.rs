//! Checks that a node answers "not found" only for a config that may really be absent.

use super::key_history::KeyHistory;
use super::verdict::{Findings, Violation};
use crate::history::History;
use crate::operation::Answer;

pub fn check(history: &History) -> Findings {
    let (mut absences, mut violations) = (0, Vec::new());
    for (key, operations) in &history.operations {
        for read in operations.iter().filter(|read| read.answer == Answer::Absent) {
            absences += 1;
            if let Some(write) = KeyHistory(operations).missed_by(read) {
                let text = format!("{} did not find {key}, which was published and not removed", read.node);
                violations.push(Violation::new(text, [write, read]));
            }
        }
    }
    (format!("{absences} answers of \"not found\""), violations)
}
