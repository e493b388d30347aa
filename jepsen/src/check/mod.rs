//! The checkers. Each is a function of the history alone.

mod absence;
mod coverage;
mod durable;
mod evidence;
pub mod feed;
mod fresh;
pub mod key_history;
mod linearizable;
pub mod listeners;
mod once;
mod outcome;
mod panics;
pub mod recovery;
mod release_index;
mod releases;
mod replicas;
#[cfg(test)]
mod tests;

use std::fmt;

use strum::VariantArray;

pub use self::evidence::Evidence;
use crate::history::{Checker, History};
use crate::operation::{Operation, Time};

pub struct Verdict {
    pub checker: Checker,
    /// What was checked.
    pub summary: String,
    pub violations: Vec<Violation>,
}

#[derive(Debug)]
pub struct Violation {
    pub text: String,
    /// The last is the one at fault.
    pub evidence: Vec<Evidence>,
}

impl Violation {
    fn new<'a>(text: impl Into<String>, evidence: impl IntoIterator<Item = &'a Operation>) -> Self {
        Self::with_evidence(text, evidence.into_iter().map(Evidence::from))
    }

    fn with_evidence(text: impl Into<String>, evidence: impl IntoIterator<Item = Evidence>) -> Self {
        Self { text: text.into(), evidence: evidence.into_iter().collect() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        for Evidence { start, end, who, node, call, answer } in &self.evidence {
            write!(
                f,
                "\n        {} to {}: {who} on {node}: {call}: {answer}",
                seconds(*start),
                seconds(*end)
            )?;
        }
        Ok(())
    }
}

type Findings = (String, Vec<Violation>);

pub fn check_all(history: &History, listeners: usize) -> Vec<Verdict> {
    Checker::VARIANTS.iter().map(|&checker| check(checker, history, listeners)).collect()
}

fn check(checker: Checker, history: &History, listeners: usize) -> Verdict {
    let (mut summary, mut violations) = match checker {
        Checker::Durable => durable::check(history),
        Checker::Fresh => fresh::check(history),
        Checker::NoFalseAbsence => absence::check(history),
        Checker::HonestOutcome => outcome::check(history),
        Checker::Once => once::check(history),
        Checker::ListenersConverge => listeners::check(history, listeners),
        Checker::ReplicasAgree => replicas::check(history),
        Checker::WholeReleases => releases::check(history),
        Checker::UnbrokenFeed => feed::check(history),
        Checker::Recovery => recovery::check(history),
        Checker::NoPanics => panics::check(history),
        Checker::Coverage => coverage::check(history),
    };
    for observation in history.observations.iter().filter(|observation| observation.checker == checker) {
        if observation.holds {
            summary = format!("{summary}; {}", observation.text);
        } else {
            violations.push(Violation::new(&observation.text, []));
        }
    }
    Verdict { checker, summary, violations }
}

pub fn seconds(time: Time) -> String {
    format!("{:.2} s", time.as_secs_f64())
}
