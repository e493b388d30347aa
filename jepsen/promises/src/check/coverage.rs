//! Checks that the faults fired and enough calls succeeded, because a run proves nothing otherwise.

use itertools::Itertools;

use super::feed;
use super::verdict::{Findings, Violation};
use crate::history::History;
use crate::naming::calls::{NamingCall, NamingRecord};
use crate::operation::{Answer, Call, ClientId, Operation};

/// Each kind of call must succeed this many times.
const SUCCESSES_MIN: usize = 10;
const PROVIDERS_MIN: usize = 4;
const SUCCESS_PERCENT_MIN: usize = 25;

pub fn check(history: &History) -> Findings {
    let mut violations = Vec::new();
    let mut require =
        |holds: bool, text: String| violations.extend((!holds).then(|| Violation::new(text, [])));

    require(!history.injections.is_empty(), "no fault was tried".into());
    for fault in history.injections.iter().map(|injection| injection.fault).sorted().dedup() {
        let fired = history.injections.iter().any(|injection| injection.fault == fault && injection.fired);
        require(fired, format!("{fault} never fired"));
    }

    let calls =
        history.all_operations().filter(|operation| operation.who != ClientId::FinalReader).collect_vec();
    let succeeded =
        calls.iter().filter(|one| one.answer == Answer::Done || one.answer.seen_fresh().is_some());
    let kinds = succeeded.counts_by(|operation| kind(operation));
    for kind in ["reads", "fetches by listeners", "publishes", "compare-and-sets", "removals"] {
        let count = kinds.get(kind).copied().unwrap_or(0);
        require(count >= SUCCESSES_MIN, format!("only {count} {kind} succeeded"));
    }
    let releases = history.releases.iter().filter(|release| release.answer.done().is_some());
    let batch_reads = history.batch_reads.iter().filter(|read| read.who != ClientId::FinalReader);
    for (kind, count) in [
        ("releases", releases.count()),
        ("batch reads", batch_reads.filter_map(|read| read.answer.done()?.newest()).count()),
        ("resumptions of the feed on another node", feed::resumptions_elsewhere(history)),
    ] {
        require(count >= SUCCESSES_MIN, format!("only {count} {kind} succeeded"));
    }
    let naming = history.naming.calls.iter().filter(|record| record.answer.done().is_some());
    let is_registration = |record: &&NamingRecord| matches!(record.call, NamingCall::Register(_));
    let (registrations, pushes) =
        (naming.clone().filter(is_registration), naming.filter(|one| one.call == NamingCall::Push));
    require(
        registrations.count().min(pushes.count()) >= PROVIDERS_MIN,
        "too few providers were registered and pushed".into(),
    );
    let percent = 100 * kinds.values().sum::<usize>() / calls.len().max(1);
    require(percent >= SUCCESS_PERCENT_MIN, format!("only {percent}% of the operations succeeded"));

    let fired = history.injections.iter().filter(|injection| injection.fired).count();
    (format!("{fired} faults fired, and {percent}% of {} operations succeeded", calls.len()), violations)
}

fn kind(operation: &Operation) -> &'static str {
    match operation.call {
        Call::Read if matches!(operation.who, ClientId::Listener(_)) => "fetches by listeners",
        Call::Read => "reads",
        Call::Publish(_) => "publishes",
        Call::CompareAndSet { .. } => "compare-and-sets",
        Call::Remove => "removals",
    }
}
