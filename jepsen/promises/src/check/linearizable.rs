//! Checks with porcupine that the history of one key is that of a linearizable register.

use std::time::Duration;

use porcupine_rs::{CheckResult, Model, check_operations_timeout};

use crate::operation::{Answer, Call, Operation, Time, Value};

const ANSWERS_SHOWN: usize = 10;

pub enum Linearizability<'a> {
    Holds,
    /// The evidence ends with the first answer that no linearization explains.
    Violated {
        evidence: Vec<&'a Operation>,
    },
    TimedOut,
}

#[derive(Clone)]
struct Register;

#[derive(Debug, Clone, Copy)]
enum RegisterOp {
    Read(Option<Value>),
    Write(Option<Value>),
    /// `matched` is `None` if it is unknown.
    Cas {
        expected: Value,
        value: Value,
        matched: Option<bool>,
    },
}

impl Model for Register {
    type State = Option<Value>;
    type Op = RegisterOp;
    type Metadata = ();

    fn init() -> Option<Value> {
        None
    }

    fn step(&held: &Option<Value>, step: &RegisterOp) -> (bool, Option<Value>) {
        match *step {
            RegisterOp::Read(seen) => (seen == held, held),
            RegisterOp::Write(next) => (true, next),
            RegisterOp::Cas { expected, value, matched } => {
                let matches = held.is_none_or(|held| held == expected);
                (matched.is_none_or(|matched| matched == matches), if matches { Some(value) } else { held })
            }
        }
    }
}

/// `operations` must be sorted by their end times.
pub fn check(operations: &[Operation], timeout: Duration) -> Linearizability<'_> {
    // Porcupine's variant with visualization is avoided, because it reports a timeout as illegal.
    let as_of = |time| check_operations_timeout(&steps(operations, time), timeout);
    match as_of(Time::MAX) {
        CheckResult::Ok => Linearizability::Holds,
        CheckResult::Unknown => Linearizability::TimedOut,
        CheckResult::Illegal => {
            let first_illegal = operations.partition_point(|last| as_of(last.end) != CheckResult::Illegal);
            let latest_first =
                operations.iter().take(first_illegal + 1).rev().filter(|one| step(one, Time::MAX).is_some());
            let mut evidence: Vec<_> = latest_first.take(ANSWERS_SHOWN).collect();
            evidence.reverse();
            Linearizability::Violated { evidence }
        }
    }
}

/// Returns the history as it was known at `time`.
fn steps(operations: &[Operation], time: Time) -> Vec<porcupine_rs::Operation<Register>> {
    let nanos = |time: Time| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
    let steps = operations.iter().filter(|operation| operation.start <= time).filter_map(|operation| {
        let (op, end) = step(operation, time)?;
        let (call_time, return_time) = (nanos(operation.start), nanos(end));
        Some(porcupine_rs::Operation { client_id: None, call_time, return_time, op, metadata: None })
    });
    steps.collect()
}

/// A write of unknown outcome never returns, so it may take effect at any later time, or never.
fn step(operation: &Operation, time: Time) -> Option<(RegisterOp, Time)> {
    let answered = operation.end <= time;
    let matched = match operation.answer {
        _ if operation.call == Call::Read => {
            return operation
                .answer
                .seen_fresh()
                .filter(|_| answered)
                .map(|seen| (RegisterOp::Read(seen), operation.end));
        }
        Answer::Refused(_) => return None,
        Answer::Done if answered => Some(true),
        Answer::Mismatch if answered => Some(false),
        _ => None,
    };
    let step = match operation.call {
        Call::CompareAndSet { expected, value } => RegisterOp::Cas { expected, value, matched },
        write => RegisterOp::Write(write.result()?),
    };
    Some((step, matched.map_or(Time::MAX, |_| operation.end)))
}
