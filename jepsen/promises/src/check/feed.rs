//! Each reader of the feed gets every release once, whole and in order, wherever it resumes.

use std::time::Duration;

use itertools::{Itertools, chain};

use super::release_index::ReleaseIndex;
use super::verdict::{Findings, Violation};
use crate::feed::{Change, Delivery, Event, FEED_READERS};
use crate::history::History;
use crate::operation::{ClientId, PARTS};
use crate::release::{Revision, Version};

/// The readers have this long to catch up at the end of a run.
pub const CATCH_UP_MAX: Duration = Duration::from_secs(15);

pub fn check(history: &History) -> Findings {
    let (index, mut violations) = (ReleaseIndex::of(history), Vec::new());
    for who in readers() {
        let mut reader = Reader { index: &index, latest: None, parts: [None; PARTS] };
        violations.extend(deliveries(history, who).filter_map(|delivery| reader.take(delivery).err()));
        let (reached, due) = (reader.reached(), index.last_revision());
        if reached < due && !history.is_feed_cut_short {
            violations
                .push(Violation::with_evidence(format!("{who} ended at {reached}, short of {due}"), []));
        }
    }
    let releases = history.feed.iter().filter_map(|delivery| delivery.answer.release()).count();
    let resumptions = resumptions_elsewhere(history);
    let summary = format!(
        "{releases} releases to {FEED_READERS} readers, who resumed on another node {resumptions} times"
    );
    (summary, violations)
}

/// Counts only the resumptions that delivered a release.
pub fn resumptions_elsewhere(history: &History) -> usize {
    let moves = |who| {
        let releases = deliveries(history, who).filter(|delivery| delivery.answer.release().is_some());
        releases.tuple_windows().filter(|(before, after)| before.node != after.node).count()
    };
    readers().map(moves).sum()
}

pub fn all_caught_up(history: &History) -> bool {
    let due = ReleaseIndex::of(history).last_revision();
    readers().all(|who| deliveries(history, who).any(|delivery| delivery.answer.id() >= Some(due)))
}

fn readers() -> impl Iterator<Item = ClientId> {
    (0..FEED_READERS).map(ClientId::FeedReader)
}

fn deliveries(history: &History, who: ClientId) -> impl Iterator<Item = &Delivery> {
    history.feed.iter().filter(move |delivery| delivery.who == who)
}

/// The state that one reader has built from its events so far.
struct Reader<'a> {
    index: &'a ReleaseIndex<'a>,
    /// The first event with the highest id.
    latest: Option<&'a Delivery>,
    /// The revision of each part that exists.
    parts: [Option<Revision>; PARTS],
}

impl<'a> Reader<'a> {
    fn reached(&self) -> Revision {
        self.latest.and_then(|delivery| delivery.answer.id()).unwrap_or(Revision::ZERO)
    }

    fn take(&mut self, delivery: &'a Delivery) -> Result<(), Violation> {
        let Some(id) = delivery.answer.id() else {
            let text = format!("{} gave an answer that the protocol does not allow", delivery.node);
            return Err(Violation::with_evidence(text, [delivery.into()]));
        };
        let (is_new, release) = (id > self.reached(), delivery.answer.release());
        if !is_new {
            return release
                .map_or(Ok(()), |_| Err(self.violation(delivery, format!("got {id} again, or late"))));
        }
        let verdict = self.check_no_gap(delivery, id).and_then(|()| {
            let Some((_, changes)) = release else { return Ok(()) };
            self.check_previous(delivery, changes)?;
            self.check_whole(delivery, id, changes)
        });
        for change in release.into_iter().flat_map(|(_, changes)| changes) {
            self.parts[change.part] = change.value.and(Some(id));
        }
        self.latest = Some(delivery);
        verdict
    }

    /// Every event implies that all releases before its id have been delivered.
    fn check_no_gap(&self, delivery: &Delivery, id: Revision) -> Result<(), Violation> {
        let mut passed = self.index.committed.range(Revision(self.reached().0 + 1)..=id);
        match passed.next() {
            Some((&revision, entry)) if revision < id || !matches!(delivery.answer, Event::Release(..)) => {
                let text = format!("{} never got the release of {revision}", delivery.who);
                let evidence = chain!(self.latest.map(Into::into), entry.evidence(), [delivery.into()]);
                Err(Violation::with_evidence(text, evidence))
            }
            _ => Ok(()),
        }
    }

    /// This detects a missing release even if it was neither acknowledged nor read.
    fn check_previous(&self, delivery: &Delivery, changes: &[Change]) -> Result<(), Violation> {
        if changes.iter().all(|change| change.previous == self.parts[change.part]) {
            return Ok(());
        }
        Err(self.violation(delivery, "got a change that does not follow from those before it".into()))
    }

    fn check_whole(
        &self,
        delivery: &Delivery,
        revision: Revision,
        changes: &[Change],
    ) -> Result<(), Violation> {
        let Some(value) = changes.iter().find_map(|change| change.value) else {
            return Err(self.violation(delivery, "got a release that publishes nothing".into()));
        };
        let release = self.index.source_of(Version { value, revision }, &delivery.into())?;
        // If two removals race, the second has nothing to remove, so its event omits the part.
        let due = release.call.result().into_iter().enumerate();
        let due = due.filter(|&(part, value)| value.is_some() || self.parts[part].is_some());
        if changes.iter().map(|change| (change.part, change.value)).sorted_by_key(|(part, _)| *part).eq(due) {
            return Ok(());
        }
        let text = format!("{} did not get exactly the changes of a release", delivery.who);
        Err(Violation::with_evidence(text, [release.into(), delivery.into()]))
    }

    fn violation(&self, delivery: &Delivery, problem: String) -> Violation {
        let evidence = self.latest.into_iter().chain([delivery]).map(Into::into);
        Violation::with_evidence(format!("{} {problem}", delivery.who), evidence)
    }
}
