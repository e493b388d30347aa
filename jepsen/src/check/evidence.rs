//! Calls of any kind in words, so that a counterexample can mix them.

use std::fmt::Display;

use super::seconds;
use crate::operation::Operation;
use crate::record::CallRecord;

pub type Evidence = CallRecord<String, String>;

impl From<&Operation> for Evidence {
    fn from(&Operation { start, end, who, node, call, ref answer, retried, .. }: &Operation) -> Self {
        let call = retried.map_or(call.to_string(), |time| format!("{call}, retried at {}", seconds(time)));
        Self { start, end, who, node, call, answer: answer.to_string() }
    }
}

impl<Call: Display, Answer: Display> From<&CallRecord<Call, Answer>> for Evidence {
    fn from(&CallRecord { start, end, who, node, ref call, ref answer }: &CallRecord<Call, Answer>) -> Self {
        Self { start, end, who, node, call: call.to_string(), answer: answer.to_string() }
    }
}
