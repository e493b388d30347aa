//! Checks that subscribers end up with the last list, and in the strict read mode that no list goes backwards.

use std::time::Duration;

use itertools::Itertools;

use crate::check::verdict::{Findings, Violation};
use crate::history::History;
use crate::naming::calls::{List, NamingCall, NamingHistory, NamingRecord, SUBSCRIBERS};
use crate::operation::ClientId;

pub const DELAY_MAX: Duration = Duration::from_secs(15);

type Read<'a> = (&'a NamingRecord, &'a List);

pub fn check(history: &History) -> Findings {
    let naming = &history.naming;
    let mut violations = if history.strict { check_order(naming) } else { Vec::new() };
    let has_subscribers = naming.calls.iter().any(|record| matches!(record.who, ClientId::Subscriber(_)));
    if naming.calm_since.is_some() && has_subscribers {
        violations.extend(laggards(naming));
    }
    let pushes = naming.calls.iter().filter(|record| record.call == NamingCall::Push).count();
    (format!("{pushes} pushes"), violations)
}

pub fn have_converged(history: &History) -> bool {
    laggards(&history.naming).is_empty()
}

fn laggards(history: &NamingHistory) -> Vec<Violation> {
    let Some((read, last)) = history.lists().rfind(|(read, _)| read.who == ClientId::FinalReader) else {
        return vec![Violation::new("the last list could not be read", [])];
    };
    let laggards = (0..SUBSCRIBERS).filter_map(|number| {
        let given =
            history.lists().filter(|(one, _)| one.who == ClientId::Subscriber(number) && one.end <= read.end);
        // As in the Go SDK, a list counts only if its stamp is higher than that of the list before.
        let given = given.filter(|(one, _)| one.call != NamingCall::Query);
        let held = given.reduce(|held, next| if next.1.stamp > held.1.stamp { next } else { held });
        let evidence = held.into_iter().map(|(one, _)| one).chain([read]).map(Into::into);
        let is_behind = held.is_none_or(|(_, list)| list.instances != last.instances);
        is_behind
            .then(|| Violation::with_evidence(format!("subscriber {number} lacks the last list"), evidence))
    });
    laggards.collect()
}

fn check_order(history: &NamingHistory) -> Vec<Violation> {
    let violation = |text: &str, (before, _): Read, (after, _): Read| {
        Violation::with_evidence(text, [before.into(), after.into()])
    };
    let mut violations = Vec::new();

    let by_stamp = history.lists().sorted_by_key(|(_, list)| list.stamp).tuple_windows();
    let clashes = by_stamp.filter(|(one, other): &(Read, Read)| {
        one.1.stamp == other.1.stamp && one.1.instances != other.1.instances
    });
    violations
        .extend(clashes.map(|(one, other)| violation("two different lists have one stamp", one, other)));

    // Each item is the newest list that had arrived anywhere by then.
    let mut newest: Vec<Read> = Vec::new();
    for next in history.lists() {
        let known = newest[..newest.partition_point(|(one, _)| one.end < next.0.start)].last();
        let known = known.filter(|known| known.1.stamp > next.1.stamp);
        violations
            .extend(known.map(|known| violation("a list is older than one that came before", *known, next)));
        if newest.last().is_none_or(|(_, list)| list.stamp < next.1.stamp) {
            newest.push(next);
        }
    }

    for number in 0..SUBSCRIBERS {
        let pushes = history
            .lists()
            .filter(|(one, _)| (one.who, one.call) == (ClientId::Subscriber(number), NamingCall::Push));
        let backwards =
            pushes.tuple_windows().filter(|(before, after): &(Read, Read)| after.1.stamp < before.1.stamp);
        violations
            .extend(backwards.map(|(before, after)| violation("a subscriber went backwards", before, after)));
    }
    violations
}
