//! Calls of any kind in words, so that a counterexample can mix them.

use std::fmt::Display;

use super::seconds;
use crate::exchange::Exchange;
use crate::operation::Operation;

pub type Evidence = Exchange<String, String>;

impl From<&Operation> for Evidence {
    fn from(&Operation { start, end, who, node, call, ref answer, retried, .. }: &Operation) -> Self {
        let call = retried.map_or(call.to_string(), |time| format!("{call}, retried at {}", seconds(time)));
        Self { start, end, who, node, call, answer: answer.to_string() }
    }
}

impl<Call: Display, Answer: Display> From<&Exchange<Call, Answer>> for Evidence {
    fn from(&Exchange { start, end, who, node, ref call, ref answer }: &Exchange<Call, Answer>) -> Self {
        Self { start, end, who, node, call: call.to_string(), answer: answer.to_string() }
    }
}
