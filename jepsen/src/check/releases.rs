//! Each batch read shows one whole release: the last one up to the revision that the read names.

use itertools::{Itertools, chain};

use super::ledger::{Entry, Ledger};
use super::{Evidence, Findings, Violation};
use crate::exchange::{Exchange, Outcome};
use crate::history::History;
use crate::release::{Batch, BatchRead, Release, Revision, Version};

pub fn check(history: &History) -> Findings {
    let ledger = Ledger::of(history);
    let reads = history.batch_reads.iter().filter_map(|read| Some((read, read.answer.done()?))).collect_vec();
    let wrong_reads = reads.iter().filter_map(|(read, batch)| {
        check_whole(&ledger, read, batch).and_then(|()| check_current(&ledger, read, batch)).err()
    });
    let violations = chain!(
        wrong_reads,
        history.releases.iter().filter_map(|release| shared_revision(&ledger, release)),
        ledger.effective.iter().filter_map(|(&revision, &entry)| broken_condition(&ledger, revision, entry)),
        history.releases.iter().filter_map(garbled),
        history.batch_reads.iter().filter_map(garbled),
    );

    let count = |wanted: fn(&Outcome<Revision>) -> bool| {
        history.releases.iter().filter(|release| wanted(&release.answer)).count()
    };
    let summary = format!(
        "{} batch reads against {} releases that took effect, {} of them over 1 MiB; {} refused, {} unknown",
        reads.len(),
        ledger.effective.len(),
        ledger.effective.values().filter(|entry| entry.release.call.value.is_heavy()).count(),
        count(|outcome| matches!(outcome, Outcome::Refused(_))),
        count(|outcome| matches!(outcome, Outcome::Unknown(_))),
    );
    (summary, violations.collect())
}

fn check_whole(ledger: &Ledger, read: &BatchRead, batch: &Batch) -> Result<(), Violation> {
    let Some(newest @ Version { revision, .. }) = batch.newest() else { return Ok(()) };
    let release = ledger.source_of(newest, &read.into())?;
    let text = if batch.parts != release.call.result().map(|part| part.and(Some(newest))) {
        format!("{} showed part of a release", read.node)
    } else if revision > batch.revision {
        format!("{} showed a release from after the revision of the read", read.node)
    } else {
        return Ok(());
    };
    Err(Violation::citing(text, [release.into(), read.into()]))
}

/// Of the releases after the one that it shows, none may be up to its revision, or acknowledged before it.
fn check_current(ledger: &Ledger, read: &BatchRead, batch: &Batch) -> Result<(), Violation> {
    let shown = batch.newest().map_or(Revision::ZERO, |version| version.revision);
    let missed = ledger.effective.range(Revision(shown.0 + 1)..).find(|(revision, Entry { release, .. })| {
        **revision <= batch.revision || (release.answer.done().is_some() && release.end < read.start)
    });
    missed.map_or(Ok(()), |(revision, entry)| {
        let text = format!("a batch read on {} missed the release of {revision}", read.node);
        Err(Violation::citing(text, entry.proof().chain([read.into()])))
    })
}

fn shared_revision(ledger: &Ledger, release: &Release) -> Option<Violation> {
    let first = ledger.effective.get(release.answer.done()?)?.release;
    (first.call.value != release.call.value)
        .then(|| Violation::citing("two releases were given one revision", [first.into(), release.into()]))
}

fn broken_condition(ledger: &Ledger, revision: Revision, entry: Entry) -> Option<Violation> {
    let (expected, before) =
        (entry.release.call.if_revision?, ledger.effective.range(..revision).next_back());
    (before.map(|(revision, _)| *revision) != Some(expected)).then(|| {
        let evidence = before.into_iter().flat_map(|(_, before)| before.proof()).chain(entry.proof());
        Violation::citing("a release took effect though its condition did not hold", evidence)
    })
}

fn garbled<'a, Call, T>(exchange: &'a Exchange<Call, Outcome<T>>) -> Option<Violation>
where
    &'a Exchange<Call, Outcome<T>>: Into<Evidence>,
{
    matches!(exchange.answer, Outcome::Garbled(_)).then(|| {
        let text = format!("{} gave an answer that the protocol does not allow", exchange.node);
        Violation::citing(text, [exchange.into()])
    })
}
