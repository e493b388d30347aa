use std::time::Duration;

use super::fixtures::{A, B, C, W, holds};
use crate::history::{Checker, History};
use crate::operation::{NodeIndex, PARTS, Value};
use crate::record::CallRecord;
use crate::record::Outcome::{self, *};
use crate::release::{Batch, BatchRead, Changes, ReadParts, Release, Revision, Version};

/// Builds a call that takes one second.
pub fn record<Call, Answer>(second: u64, call: Call, answer: Answer) -> CallRecord<Call, Answer> {
    let (start, end) = (Duration::from_secs(second), Duration::from_secs(second + 1));
    CallRecord { start, end, who: W, node: NodeIndex(0), call, answer }
}

pub fn release(second: u64, value: Value, outcome: Outcome<Revision>) -> Release {
    record(second, Changes { value, removes: false, if_revision: None }, outcome)
}

pub fn removing(release: Release) -> Release {
    Release { call: Changes { removes: true, ..release.call }, ..release }
}

pub fn done(revision: u64) -> Outcome<Revision> {
    Done(Revision(revision))
}

/// Each part is a value and its revision.
pub fn read(second: u64, revision: u64, parts: [Option<(Value, u64)>; PARTS]) -> BatchRead {
    let parts = parts.map(|part| part.map(|(value, at)| Version { value, revision: Revision(at) }));
    record(second, ReadParts, Done(Batch { revision: Revision(revision), parts }))
}

const OLD: Option<(Value, u64)> = Some((A, 10));
const NEW: Option<(Value, u64)> = Some((B, 20));

/// Whether the checker accepts these after A was released at revision 10, from 0 s to 1 s.
fn accepts<const N: usize>(second: Release, reads: [BatchRead; N]) -> bool {
    let releases = vec![release(0, A, done(10)), second];
    holds(Checker::WholeReleases, &History { releases, batch_reads: reads.into(), ..History::default() })
}

#[test]
fn a_batch_read_shows_all_of_a_release_or_none() {
    let shows = |revision, parts| accepts(release(2, B, done(20)), [read(2, revision, parts)]);
    assert!(shows(19, [OLD; PARTS]));
    assert!(shows(20, [NEW; PARTS]));
    assert!(!shows(20, [NEW, NEW, NEW, OLD]));
    assert!(!shows(19, [OLD, OLD, NEW, OLD]));
    assert!(!shows(20, [NEW, None, NEW, NEW]));
    assert!(!shows(20, [NEW, NEW, NEW, Some((B, 19))]));
}

#[test]
fn a_removal_is_part_of_its_release() {
    let shows = |revision, parts| accepts(removing(release(2, B, done(20))), [read(2, revision, parts)]);
    assert!(shows(20, [NEW, None, NEW, NEW]));
    assert!(!shows(20, [NEW, OLD, NEW, NEW]));
    assert!(!shows(19, [OLD, None, OLD, OLD]));
}

#[test]
fn a_release_is_seen_only_if_it_was_sent_and_not_refused() {
    let seen = |release| accepts(release, [read(4, 20, [NEW; PARTS])]);
    assert!(seen(release(2, B, Unknown(String::new()))));
    assert!(!seen(release(2, B, Refused(String::new()))));
    assert!(!seen(release(2, C, Unknown(String::new()))));
    assert!(!seen(release(6, B, done(20))));
}

#[test]
fn the_revision_of_a_batch_read_fits_those_of_the_releases() {
    let shows = |second, revision, parts| accepts(release(2, B, done(20)), [read(second, revision, parts)]);
    assert!(shows(0, 9, [None; PARTS]));
    assert!(!shows(0, 10, [None; PARTS]));
    assert!(!shows(2, 20, [OLD; PARTS]));
    assert!(!shows(2, 19, [NEW; PARTS]));
    assert!(!shows(2, 21, [Some((B, 21)); PARTS]));
    assert!(!shows(4, 19, [OLD; PARTS]));
}

#[test]
fn a_release_of_unknown_outcome_keeps_the_revision_at_which_it_was_seen() {
    let then = |later| accepts(release(2, B, Unknown(String::new())), [read(4, 20, [NEW; PARTS]), later]);
    assert!(then(read(6, 25, [NEW; PARTS])));
    assert!(!then(read(6, 25, [OLD; PARTS])));
    assert!(!then(read(6, 25, [Some((B, 25)); PARTS])));
}

#[test]
fn each_release_has_a_revision_of_its_own() {
    assert!(accepts(release(2, B, done(11)), []));
    assert!(!accepts(release(2, B, done(10)), []));
}

#[test]
fn a_release_takes_effect_only_if_its_condition_holds() {
    let follows = |revision| {
        let changes = Changes { value: B, removes: false, if_revision: Some(Revision(revision)) };
        accepts(record(2, changes, done(20)), [])
    };
    assert!(follows(10));
    assert!(!follows(0));
}

#[test]
fn releases_and_batch_reads_end_in_documented_ways() {
    assert!(!accepts(release(2, B, Malformed(String::new())), []));
    assert!(!accepts(release(2, B, done(20)), [record(4, ReadParts, Malformed(String::new()))]));
}
