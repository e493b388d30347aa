//! At the end, every node has every acknowledged write that nothing has replaced.

use super::key_history::KeyHistory;
use super::verdict::{Findings, Violation};
use crate::history::History;
use crate::operation::{Answer, ClientId};

pub fn check(history: &History) -> Findings {
    let (mut reads, mut violations) = (0, Vec::new());
    for (key, operations) in &history.operations {
        for read in operations.iter().filter(|read| read.who == ClientId::FinalReader) {
            reads += 1;
            if let Some(write) = KeyHistory(operations).missed_by(read) {
                violations
                    .push(Violation::new(format!("{} has lost a write to {key}", read.node), [write, read]));
            }
        }
    }
    let writes = history.all_operations().filter(|write| write.answer == Answer::Done).count();
    (format!("{writes} acknowledged writes against {reads} final reads"), violations)
}
