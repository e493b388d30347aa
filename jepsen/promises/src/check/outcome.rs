//! Every call ends in one of the documented ways, and no one sees a write that was refused.
//!
//! A refused removal leaves no value to see. If one takes effect, `fresh` finds it.

use std::collections::HashMap;

use super::verdict::{Findings, Violation};
use crate::history::History;
use crate::operation::{Answer, Call};

pub fn check(history: &History) -> Findings {
    let writes: HashMap<_, _> = history
        .all_operations()
        .filter_map(|write| Some(((write.key, write.call.result()??), write)))
        .collect();
    let violations = history.all_operations().filter_map(|operation| {
        let (node, key) = (operation.node, operation.key);
        if matches!(operation.answer, Answer::Malformed(_)) {
            let text = format!("{node} gave an answer that the protocol does not allow");
            return Some(Violation::new(text, [operation]));
        }
        match writes.get(&(key, operation.answer.seen()??)) {
            Some(write) if write.effective_by().is_some() => None,
            Some(write) => {
                Some(Violation::new(format!("a refused write to {key} took effect"), [write, operation]))
            }
            None => Some(Violation::new(format!("{node} served what no one wrote to {key}"), [operation])),
        }
    });

    let count = |wanted: fn(&Answer) -> bool| {
        history.all_operations().filter(|write| write.call != Call::Read && wanted(&write.answer)).count()
    };
    let refused = count(|answer| matches!(answer, Answer::Refused(_) | Answer::Mismatch));
    let unknown = count(|answer| matches!(answer, Answer::Unknown(_)));
    (format!("{refused} writes refused, {unknown} unknown"), violations.collect())
}
