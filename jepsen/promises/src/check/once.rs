//! A write that is retried takes effect once, and no other write is taken for a retry.

use super::key_history::KeyHistory;
use super::verdict::{Findings, Violation};
use crate::history::History;
use crate::operation::{Answer, Call, Key, Operation};

pub fn check(history: &History) -> Findings {
    let (mut retries, mut violations) = (0, Vec::new());
    for (key, operations) in &history.operations {
        for write in operations.iter().filter(|write| write.retried.is_some()) {
            retries += 1;
            let duplicate = duplicate_effect(write, operations);
            violations.extend(duplicate.or_else(|| definite_cas_retry(write, operations)));
        }
        if matches!(key, Key::Retried(_)) && operations.iter().all(|one| one.retried.is_none()) {
            violations.extend(missing_effect(operations));
        }
    }
    (format!("{retries} writes were retried"), violations)
}

/// Finds a `write` whose effect is seen, then overwritten, and then seen again.
fn duplicate_effect(write: &Operation, operations: &[Operation]) -> Option<Violation> {
    let seen = reads_of(write, operations).next()?;
    let replaced = operations.iter().find(|other| {
        let held = if other.answer == Answer::Done { other.call.result() } else { other.answer.seen_fresh() };
        other.start > seen.end && held.is_some() && held != write.call.result()
    })?;
    let again = reads_of(write, operations).find(|read| read.start > replaced.end)?;
    let text = format!("a retried write to {} took effect twice", write.key);
    Some(Violation::new(text, [write, seen, replaced, again]))
}

/// A node cannot tell a successful first try from another client's write, so the retry must be unknown.
fn definite_cas_retry(write: &Operation, operations: &[Operation]) -> Option<Violation> {
    let is_definite =
        matches!((write.call, &write.answer), (Call::CompareAndSet { .. }, Answer::Done | Answer::Mismatch));
    let seen = reads_of(write, operations).find(|read| is_definite && Some(read.end) < write.retried)?;
    let text = format!("the retry of a compare-and-set that had changed {} got a definite answer", write.key);
    Some(Violation::new(text, [seen, write]))
}

fn missing_effect(operations: &[Operation]) -> Option<Violation> {
    operations.iter().filter(|read| read.answer.seen_fresh().is_some()).find_map(|read| {
        let write = KeyHistory(operations).missed_by(read)?;
        let text = format!("a write to {} was acknowledged and had no effect", read.key);
        Some(Violation::new(text, [write, read]))
    })
}

/// Returns the reads that show the effect of `write`, and that no other write explains.
fn reads_of<'a>(write: &'a Operation, operations: &'a [Operation]) -> impl Iterator<Item = &'a Operation> {
    let result = write.call.result();
    let has_rival = operations
        .iter()
        .any(|other| other != write && other.call.result() == result && other.effective_by().is_some());
    operations.iter().filter(move |read| {
        // A config is also absent before its first publish.
        let was_written = || KeyHistory(operations).last_acknowledged(read.start).is_some();
        !has_rival && read.answer.seen_fresh() == result && (write.call != Call::Remove || was_written())
    })
}
