use super::fixtures::{A, B, C, holds};
use super::releases::{done, read, record, release, removing};
use crate::feed::{Change, Delivery, Event, FEED_READERS, Resumption};
use crate::history::{Checker, History};
use crate::operation::{ClientId, PARTS, Value};
use crate::record::Outcome::{self, *};
use crate::release::{REMOVABLE_PART, Release, Revision};

pub fn delivery(reader: usize, event: Event) -> Delivery {
    Delivery { who: ClientId::FeedReader(reader), ..record(8, Resumption::FromNow, event) }
}

pub fn event(value: Value, revision: u64, previous: Option<u64>) -> Event {
    let change = |part| Change { part, value: Some(value), previous: previous.map(Revision) };
    Event::Release(Revision(revision), (0..PARTS).map(change).collect())
}

fn altered(mut event: Event, alter: impl FnOnce(&mut Vec<Change>)) -> Event {
    if let Event::Release(_, changes) = &mut event {
        alter(changes);
    }
    event
}

fn progress(revision: u64) -> Event {
    Event::Progress(Revision(revision))
}

fn a() -> Event {
    event(A, 10, None)
}

fn b() -> Event {
    event(B, 20, Some(10))
}

fn c() -> Event {
    event(C, 30, Some(20))
}

/// This event claims that C directly follows A.
fn c_after_a() -> Event {
    event(C, 30, Some(10))
}

/// A and C are acknowledged at revisions 10 and 30.
fn releases(outcome_of_b: Outcome<Revision>) -> Vec<Release> {
    vec![release(0, A, done(10)), release(2, B, outcome_of_b), release(4, C, done(30))]
}

/// All readers get `events`.
fn history(releases: Vec<Release>, events: &[Event]) -> History {
    let feed = (0..FEED_READERS).flat_map(|who| events.iter().map(move |event| delivery(who, event.clone())));
    History { releases, feed: feed.collect(), ..History::default() }
}

fn accepts(outcome_of_b: Outcome<Revision>, events: &[Event]) -> bool {
    holds(Checker::UnbrokenFeed, &history(releases(outcome_of_b), events))
}

#[test]
fn a_feed_gives_each_release_once_and_in_order() {
    assert!(accepts(done(20), &[progress(0), a(), progress(10), b(), Event::Failure(Revision(25)), c()]));
    assert!(!accepts(done(20), &[a(), b(), b(), c()]));
    assert!(!accepts(done(20), &[a(), b(), progress(9), a(), c()]));
    assert!(!accepts(Unknown(String::new()), &[a(), progress(20), b(), c()]));
}

#[test]
fn a_gap_is_detected_by_an_acknowledgement_a_batch_read_or_a_previous_revision() {
    assert!(accepts(Unknown(String::new()), &[a(), c_after_a()]));
    assert!(!accepts(done(20), &[a(), c_after_a()]));
    assert!(!accepts(done(20), &[a(), b(), progress(30)]));
    assert!(!accepts(Unknown(String::new()), &[a(), c()]));

    let unseen = history(releases(Unknown(String::new())), &[a(), c_after_a()]);
    let batch_reads = vec![read(3, 20, [Some((B, 20)); PARTS])];
    assert!(!holds(Checker::UnbrokenFeed, &History { batch_reads, ..unseen }));
}

#[test]
fn an_event_holds_one_whole_release_that_was_not_refused() {
    let ends_with = |last| accepts(done(20), &[a(), b(), last]);
    assert!(!ends_with(altered(c(), |changes| changes.truncate(PARTS - 1))));
    assert!(!ends_with(altered(c(), |changes| changes.push(changes[0]))));
    assert!(!ends_with(altered(c(), |changes| changes[2].value = Some(B))));
    assert!(!ends_with(altered(c(), Vec::clear)));
    assert!(!ends_with(event(B, 30, Some(20))));
    assert!(accepts(Unknown(String::new()), &[a(), b(), c()]));
    assert!(!accepts(Refused(String::new()), &[a(), b(), c()]));
}

#[test]
fn an_event_leaves_out_a_removal_only_if_the_part_was_gone() {
    let removals = |events: [Event; 3]| {
        let mut releases = releases(done(20)).into_iter();
        let releases = releases.next().into_iter().chain(releases.map(removing)).collect();
        holds(Checker::UnbrokenFeed, &history(releases, &events))
    };
    let with_removal = |event| altered(event, |changes| changes[REMOVABLE_PART].value = None);
    let without_removal = |event| altered(event, |changes| _ = changes.remove(REMOVABLE_PART));
    assert!(removals([a(), with_removal(b()), without_removal(c())]));
    assert!(!removals([a(), without_removal(b()), without_removal(c())]));
}

#[test]
fn every_reader_must_catch_up_and_be_able_to_resume() {
    let mut one_behind = history(releases(done(20)), &[a(), b(), c()]);
    one_behind.feed.pop();
    assert!(!holds(Checker::UnbrokenFeed, &one_behind));
    assert!(!accepts(done(20), &[]));
    assert!(!accepts(done(20), &[a(), Event::Malformed("HTTP 410".into()), b(), c()]));
}
