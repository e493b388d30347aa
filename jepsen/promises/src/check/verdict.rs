//! What a checker reports: a verdict with violations, each with the calls that prove it.

use std::fmt::{self, Display};

use crate::history::Checker;
use crate::operation::{Operation, Time};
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

pub struct Verdict {
    pub checker: Checker,
    /// What was checked.
    pub summary: String,
    pub violations: Vec<Violation>,
}

#[derive(Debug)]
pub struct Violation {
    pub text: String,
    /// The last call is the one that violates the promise.
    pub evidence: Vec<Evidence>,
}

impl Violation {
    pub fn new<'a>(text: impl Into<String>, evidence: impl IntoIterator<Item = &'a Operation>) -> Self {
        Self::with_evidence(text, evidence.into_iter().map(Evidence::from))
    }

    pub(super) fn with_evidence(
        text: impl Into<String>,
        evidence: impl IntoIterator<Item = Evidence>,
    ) -> Self {
        Self { text: text.into(), evidence: evidence.into_iter().collect() }
    }
}

impl Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        for Evidence { start, end, who, node, call, answer } in &self.evidence {
            write!(f, "\n        {} to {}: ", seconds(*start), seconds(*end))?;
            write!(f, "{who} on {node}: {call}: {answer}")?;
        }
        Ok(())
    }
}

/// A checker returns a summary of what it checked, and the violations.
pub type Findings = (String, Vec<Violation>);

pub fn seconds(time: Time) -> String {
    format!("{:.2} s", time.as_secs_f64())
}
