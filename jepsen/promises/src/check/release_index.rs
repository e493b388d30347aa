//! Maps revisions to the releases that were committed at them. It uses only acknowledgements and batch reads,
//! so that the feed can be checked against it.

use std::collections::{BTreeMap, HashMap};

use super::verdict::{Evidence, Violation};
use crate::history::History;
use crate::operation::Value;
use crate::record::Outcome;
use crate::release::{BatchRead, Release, Revision, Version};

pub struct ReleaseIndex<'a> {
    sent: HashMap<Value, &'a Release>,
    revisions: HashMap<Value, Revision>,
    pub committed: BTreeMap<Revision, Entry<'a>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub release: &'a Release,
    /// The read that revealed the revision of a release whose outcome is unknown.
    observed_by: Option<&'a BatchRead>,
}

impl<'a> ReleaseIndex<'a> {
    pub fn of(history: &'a History) -> Self {
        let sent: HashMap<_, _> = history.releases.iter().map(|one| (one.call.value, one)).collect();
        let acknowledged = history
            .releases
            .iter()
            .filter_map(|release| Some((*release.answer.done()?, Entry { release, observed_by: None })));
        let seen = history.batch_reads.iter().filter_map(|read| {
            let Version { value, revision } = read.answer.done()?.newest()?;
            let release = sent.get(&value).filter(|release| matches!(release.answer, Outcome::Unknown(_)))?;
            Some((revision, Entry { release, observed_by: Some(read) }))
        });
        let (mut revisions, mut committed) = (HashMap::new(), BTreeMap::new());
        for (revision, entry) in acknowledged.chain(seen) {
            if *revisions.entry(entry.release.call.value).or_insert(revision) == revision {
                committed.entry(revision).or_insert(entry);
            }
        }
        Self { sent, revisions, committed }
    }

    pub fn last_revision(&self) -> Revision {
        self.committed.keys().next_back().copied().unwrap_or(Revision::ZERO)
    }

    /// Finds the release that wrote `version`, which the call `observed` returned.
    pub fn source_of(&self, version: Version, observed: &Evidence) -> Result<&'a Release, Violation> {
        let Some(&release) = self.sent.get(&version.value).filter(|release| release.start <= observed.end)
        else {
            let text = format!("{} showed a release that no one had sent", observed.node);
            return Err(Violation::with_evidence(text, [observed.clone()]));
        };
        let revision = self.revisions.get(&version.value).copied().unwrap_or(version.revision);
        let text = if matches!(release.answer, Outcome::Refused(_)) {
            format!("{} showed a release that was refused", observed.node)
        } else if revision != version.revision {
            format!("{} showed the release of {revision} at {}", observed.node, version.revision)
        } else if self.committed.get(&revision).is_some_and(|entry| entry.release.call.value != version.value)
        {
            format!("{} showed a second release at {revision}", observed.node)
        } else {
            return Ok(release);
        };
        Err(Violation::with_evidence(text, [release.into(), observed.clone()]))
    }
}

impl Entry<'_> {
    /// Returns the calls which prove that the release was committed.
    pub fn evidence(self) -> impl Iterator<Item = Evidence> {
        std::iter::once(self.release.into()).chain(self.observed_by.map(Into::into))
    }
}
