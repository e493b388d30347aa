//! Asks porcupine whether the history of one key is that of a register.

use std::time::Duration;

use porcupine_rs::{CheckResult, Model, check_operations_timeout};

use crate::operation::{Answer, Call, Operation, Time, Value};

const ANSWERS_SHOWN: usize = 10;

pub enum Linearity<'a> {
    Holds,
    /// The first answer that cannot be explained, after those that came just before it.
    Broken {
        evidence: Vec<&'a Operation>,
    },
    TimedOut,
}

#[derive(Clone)]
struct Register;

#[derive(Debug, Clone, Copy)]
enum Step {
    Sees(Option<Value>),
    Sets(Option<Value>),
    /// `matched` is `None` if it is unknown.
    Compares {
        expected: Value,
        value: Value,
        matched: Option<bool>,
    },
}

impl Model for Register {
    type State = Option<Value>;
    type Op = Step;
    type Metadata = ();

    fn init() -> Option<Value> {
        None
    }

    fn step(&held: &Option<Value>, step: &Step) -> (bool, Option<Value>) {
        match *step {
            Step::Sees(seen) => (seen == held, held),
            Step::Sets(next) => (true, next),
            Step::Compares { expected, value, matched } => {
                let matches = held.is_none_or(|held| held == expected);
                (matched.is_none_or(|matched| matched == matches), if matches { Some(value) } else { held })
            }
        }
    }
}

/// `operations` are in the order of their ends.
pub fn judge(operations: &[Operation], timeout: Duration) -> Linearity<'_> {
    // Not the variant that also draws: it reports a timeout as illegal.
    let as_of = |time| check_operations_timeout(&steps(operations, time), timeout);
    match as_of(Time::MAX) {
        CheckResult::Ok => Linearity::Holds,
        CheckResult::Unknown => Linearity::TimedOut,
        CheckResult::Illegal => {
            let culprit = operations.partition_point(|last| as_of(last.end) != CheckResult::Illegal);
            let latest_first =
                operations.iter().take(culprit + 1).rev().filter(|one| step(one, Time::MAX).is_some());
            let mut evidence: Vec<_> = latest_first.take(ANSWERS_SHOWN).collect();
            evidence.reverse();
            Linearity::Broken { evidence }
        }
    }
}

/// The history as it was known at `time`.
fn steps(operations: &[Operation], time: Time) -> Vec<porcupine_rs::Operation<Register>> {
    let nanos = |time: Time| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
    let steps = operations.iter().filter(|operation| operation.start <= time).filter_map(|operation| {
        let (op, end) = step(operation, time)?;
        let (call_time, return_time) = (nanos(operation.start), nanos(end));
        Some(porcupine_rs::Operation { client_id: None, call_time, return_time, op, metadata: None })
    });
    steps.collect()
}

/// An unknown write never ends, so it may take effect at any time, or after all that was seen.
fn step(operation: &Operation, time: Time) -> Option<(Step, Time)> {
    let answered = operation.end <= time;
    let matched = match operation.answer {
        _ if operation.call == Call::Read => {
            return operation
                .answer
                .vouched()
                .filter(|_| answered)
                .map(|seen| (Step::Sees(seen), operation.end));
        }
        Answer::Refused(_) => return None,
        Answer::Done if answered => Some(true),
        Answer::Mismatch if answered => Some(false),
        _ => None,
    };
    let step = match operation.call {
        Call::CompareAndSet { expected, value } => Step::Compares { expected, value, matched },
        write => Step::Sets(write.result()?),
    };
    Some((step, matched.map_or(Time::MAX, |_| operation.end)))
}
