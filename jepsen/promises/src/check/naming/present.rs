//! Checks that a list has every live provider that has registered, and none that has deregistered.
//!
//! Both checks need the strict read mode. In the others, a node may acknowledge a registration that it has not
//! committed yet.

use itertools::Itertools;

use super::lives::{Life, lives};
use crate::check::verdict::{Findings, Violation};
use crate::history::History;
use crate::naming::calls::{InstanceId, List, NamingCall, NamingRecord};

const NOT_STRICT: &str = "not checked in this read mode";

/// An acknowledged registration or deregistration is in the next list on every node.
pub fn check_registrations(history: &History) -> Findings {
    let (lives, mut violations) = (lives(&history.naming), Vec::new());
    for (id, life) in lives.iter().filter(|_| history.strict) {
        let mut replies = history.naming.lists().filter(|(read, _)| read.call != NamingCall::Push);
        if let Some(registration) = life.registrations().next() {
            let first_seen =
                first_sighting(history, *id, registration).map_or(u64::MAX, |(_, list)| list.stamp);
            let mut later = replies
                .clone()
                .filter(|(read, list)| read.start >= registration.end && list.stamp <= first_seen);
            if let Some((read, _)) = later.find(|(read, list)| is_missing(*id, life, read, list)) {
                violations.push(violation(format!("a list lacks the new {id}"), [registration, read]));
            }
        }
        if let Some(end) = life.final_deregistration()
            && let Some((read, _)) =
                replies.find(|(read, list)| read.start >= end.end && list.instances.contains(id))
        {
            violations.push(violation(format!("a list has {id}, which has deregistered"), [end, read]));
        }
    }
    let count: usize = lives.values().map(|life| life.registrations().count()).sum();
    (summary(history, format!("{count} registrations")), violations)
}

/// Once a live provider is listed, it stays.
pub fn check_live_providers(history: &History) -> Findings {
    let lives = lives(&history.naming);
    let violations = lives.iter().filter(|_| history.strict).filter_map(|(id, life)| {
        let (sighting, seen) = first_sighting(history, *id, life.registrations().next()?)?;
        let mut later = history.naming.lists().filter(|(_, list)| list.stamp > seen.stamp);
        let (read, _) = later.find(|(read, list)| is_missing(*id, life, read, list))?;
        let evidence = [sighting].into_iter().chain(life.last_calls_before(read)).chain([read]);
        Some(Violation::with_evidence(format!("the live {id} was removed"), evidence.map(Into::into)))
    });
    let (violations, lists) = (violations.collect_vec(), history.naming.lists().count());
    (summary(history, format!("{} providers in {lists} lists", lives.len())), violations)
}

/// Returns the oldest list that has the instance, among those asked for after its registration.
fn first_sighting<'a>(
    history: &'a History,
    id: InstanceId,
    registration: &NamingRecord,
) -> Option<(&'a NamingRecord, &'a List)> {
    let later = history.naming.lists().filter(|(read, _)| read.start >= registration.end);
    later.filter(|(_, list)| list.instances.contains(&id)).min_by_key(|(_, list)| list.stamp)
}

fn is_missing(id: InstanceId, life: &Life, read: &NamingRecord, list: &List) -> bool {
    !list.instances.contains(&id)
        && life.end().is_none_or(|end| read.end < end.start)
        && !life.may_have_expired_by(read)
}

fn violation(text: String, evidence: [&NamingRecord; 2]) -> Violation {
    Violation::with_evidence(text, evidence.map(Into::into))
}

fn summary(history: &History, checked: String) -> String {
    if history.strict { checked } else { NOT_STRICT.into() }
}
