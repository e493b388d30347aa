//! Each batch read shows one whole release: the last one up to the revision that the read names.

use itertools::{Itertools, chain};

use super::release_index::{Entry, ReleaseIndex};
use super::verdict::{Evidence, Findings, Violation};
use crate::history::History;
use crate::record::{CallRecord, Outcome};
use crate::release::{Batch, BatchRead, Release, Revision, Version};

pub fn check(history: &History) -> Findings {
    let index = ReleaseIndex::of(history);
    let reads = history.batch_reads.iter().filter_map(|read| Some((read, read.answer.done()?))).collect_vec();
    let wrong_reads = reads.iter().filter_map(|(read, batch)| {
        check_whole(&index, read, batch).and_then(|()| check_current(&index, read, batch)).err()
    });
    let violations = chain!(
        wrong_reads,
        history.releases.iter().filter_map(|release| shared_revision(&index, release)),
        index.committed.iter().filter_map(|(&revision, &entry)| broken_condition(&index, revision, entry)),
        history.releases.iter().filter_map(malformed),
        history.batch_reads.iter().filter_map(malformed),
    );

    let count = |wanted: fn(&Outcome<Revision>) -> bool| {
        history.releases.iter().filter(|release| wanted(&release.answer)).count()
    };
    let summary = format!(
        "{} batch reads against {} releases that took effect, {} of them over 1 MiB; {} refused, {} unknown",
        reads.len(),
        index.committed.len(),
        index.committed.values().filter(|entry| entry.release.call.value.is_chunked()).count(),
        count(|outcome| matches!(outcome, Outcome::Refused(_))),
        count(|outcome| matches!(outcome, Outcome::Unknown(_))),
    );
    (summary, violations.collect())
}

fn check_whole(index: &ReleaseIndex, read: &BatchRead, batch: &Batch) -> Result<(), Violation> {
    let Some(newest @ Version { revision, .. }) = batch.newest() else { return Ok(()) };
    let release = index.source_of(newest, &read.into())?;
    let text = if batch.parts != release.call.result().map(|part| part.and(Some(newest))) {
        format!("{} showed part of a release", read.node)
    } else if revision > batch.revision {
        format!("{} showed a release from after the revision of the read", read.node)
    } else {
        return Ok(());
    };
    Err(Violation::with_evidence(text, [release.into(), read.into()]))
}

/// A read must not miss a release that is within its revision, or was acknowledged before it began.
fn check_current(index: &ReleaseIndex, read: &BatchRead, batch: &Batch) -> Result<(), Violation> {
    let shown = batch.newest().map_or(Revision::ZERO, |version| version.revision);
    let missed = index.committed.range(Revision(shown.0 + 1)..).find(|(revision, Entry { release, .. })| {
        **revision <= batch.revision || (release.answer.done().is_some() && release.end < read.start)
    });
    missed.map_or(Ok(()), |(revision, entry)| {
        let text = format!("a batch read on {} missed the release of {revision}", read.node);
        Err(Violation::with_evidence(text, entry.evidence().chain([read.into()])))
    })
}

fn shared_revision(index: &ReleaseIndex, release: &Release) -> Option<Violation> {
    let first = index.committed.get(release.answer.done()?)?.release;
    (first.call.value != release.call.value).then(|| {
        Violation::with_evidence("two releases were given one revision", [first.into(), release.into()])
    })
}

fn broken_condition(index: &ReleaseIndex, revision: Revision, entry: Entry) -> Option<Violation> {
    let (expected, before) = (entry.release.call.if_revision?, index.committed.range(..revision).next_back());
    (before.map(|(revision, _)| *revision) != Some(expected)).then(|| {
        let evidence = before.into_iter().flat_map(|(_, before)| before.evidence()).chain(entry.evidence());
        Violation::with_evidence("a release took effect though its condition did not hold", evidence)
    })
}

fn malformed<'a, Call, T>(record: &'a CallRecord<Call, Outcome<T>>) -> Option<Violation>
where
    &'a CallRecord<Call, Outcome<T>>: Into<Evidence>,
{
    matches!(record.answer, Outcome::Malformed(_)).then(|| {
        let text = format!("{} gave an answer that the protocol does not allow", record.node);
        Violation::with_evidence(text, [record.into()])
    })
}
