//! Checks that a dead provider is gone in time, once the faults are over.

use std::time::Duration;

use itertools::Itertools;

use super::lives::lives;
use crate::check::verdict::{Findings, Violation, seconds};
use crate::history::History;
use crate::naming::calls::{GRACE, NamingCall};
use crate::operation::ClientId;

/// A grace period may begin again once, when a node finds that it is healthy again.
pub const DELAY_MAX: Duration = Duration::from_secs(2 * GRACE.as_secs() + 5);

pub fn check(history: &History) -> Findings {
    let lives = lives(&history.naming);
    let ended = lives.iter().filter_map(|(id, life)| Some((id, life.end()?))).collect_vec();
    let violations = ended.iter().filter_map(|&(id, end)| {
        let due = history.naming.calm_since?.max(end.start) + DELAY_MAX;
        let mut late =
            history.naming.lists().filter(|(read, _)| read.call != NamingCall::Push && read.start > due);
        let (read, _) = late.find(|(_, list)| list.instances.contains(id))?;
        let text = format!("the dead {id} was still listed at {}", seconds(due));
        Some(Violation::with_evidence(text, [end.into(), read.into()]))
    });
    (format!("{} providers ended", ended.len()), violations.collect())
}

/// Whether the final reader's latest list has no dead provider.
pub fn are_all_gone(history: &History) -> bool {
    let lives = lives(&history.naming);
    let latest = history.naming.lists().rfind(|(read, _)| read.who == ClientId::FinalReader);
    latest.is_some_and(|(_, list)| {
        list.instances.iter().all(|id| lives.get(id).is_none_or(|life| life.end().is_none()))
    })
}
