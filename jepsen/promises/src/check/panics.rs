//! No node's log shows a panic.

use itertools::Itertools;

use super::verdict::{Findings, Violation};
use crate::history::History;

pub fn check(history: &History) -> Findings {
    let violations = history.logs.iter().filter_map(|(node, log)| {
        let panic = log.lines().skip_while(|line| !line.contains("panicked at")).take(2).join(" ");
        (!panic.is_empty()).then(|| Violation::new(format!("{node}: {panic}"), []))
    });
    let lines: usize = history.logs.iter().map(|(_, log)| log.lines().count()).sum();
    (format!("{lines} lines in {} logs", history.logs.len()), violations.collect())
}
