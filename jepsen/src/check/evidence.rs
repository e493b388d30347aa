//! Calls of any kind in words, so that a counterexample can mix them.

use std::fmt::Display;

use crate::exchange::Exchange;
use crate::operation::Operation;

pub type Evidence = Exchange<String, String>;

impl From<&Operation> for Evidence {
    fn from(&Operation { start, end, who, node, call, ref answer, .. }: &Operation) -> Self {
        Self { start, end, who, node, call: call.to_string(), answer: answer.to_string() }
    }
}

impl<Call: Display, Answer: Display> From<&Exchange<Call, Answer>> for Evidence {
    fn from(&Exchange { start, end, who, node, ref call, ref answer }: &Exchange<Call, Answer>) -> Self {
        Self { start, end, who, node, call: call.to_string(), answer: answer.to_string() }
    }
}
