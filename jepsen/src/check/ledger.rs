//! Which release took effect at which revision, by acknowledgements and batch reads. The feed has no say.

use std::collections::{BTreeMap, HashMap};

use super::{Evidence, Violation};
use crate::exchange::Outcome;
use crate::history::History;
use crate::operation::Value;
use crate::release::{BatchRead, Release, Revision, Version};

pub struct Ledger<'a> {
    sent: HashMap<Value, &'a Release>,
    revisions: HashMap<Value, Revision>,
    pub effective: BTreeMap<Revision, Entry<'a>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub release: &'a Release,
    /// The read that gave away the revision of a release of unknown outcome.
    witness: Option<&'a BatchRead>,
}

impl<'a> Ledger<'a> {
    pub fn of(history: &'a History) -> Self {
        let sent: HashMap<_, _> = history.releases.iter().map(|one| (one.call.value, one)).collect();
        let acknowledged = history
            .releases
            .iter()
            .filter_map(|release| Some((*release.answer.done()?, Entry { release, witness: None })));
        let seen = history.batch_reads.iter().filter_map(|read| {
            let Version { value, revision } = read.answer.done()?.newest()?;
            let release = sent.get(&value).filter(|release| matches!(release.answer, Outcome::Unknown(_)))?;
            Some((revision, Entry { release, witness: Some(read) }))
        });
        let (mut revisions, mut effective) = (HashMap::new(), BTreeMap::new());
        for (revision, entry) in acknowledged.chain(seen) {
            if *revisions.entry(entry.release.call.value).or_insert(revision) == revision {
                effective.entry(revision).or_insert(entry);
            }
        }
        Self { sent, revisions, effective }
    }

    pub fn last_revision(&self) -> Revision {
        self.effective.keys().next_back().copied().unwrap_or(Revision::ZERO)
    }

    /// The release that can have written `version`, which `sighting` shows.
    pub fn source_of(&self, version: Version, sighting: &Evidence) -> Result<&'a Release, Violation> {
        let Some(&release) = self.sent.get(&version.value).filter(|release| release.start <= sighting.end)
        else {
            let text = format!("{} showed a release that no one had sent", sighting.node);
            return Err(Violation::citing(text, [sighting.clone()]));
        };
        let revision = self.revisions.get(&version.value).copied().unwrap_or(version.revision);
        let text = if matches!(release.answer, Outcome::Refused(_)) {
            format!("{} showed a release that was refused", sighting.node)
        } else if revision != version.revision {
            format!("{} showed the release of {revision} at {}", sighting.node, version.revision)
        } else if self.effective.get(&revision).is_some_and(|entry| entry.release.call.value != version.value)
        {
            format!("{} showed a second release at {revision}", sighting.node)
        } else {
            return Ok(release);
        };
        Err(Violation::citing(text, [release.into(), sighting.clone()]))
    }
}

impl Entry<'_> {
    /// That the release took effect.
    pub fn proof(self) -> impl Iterator<Item = Evidence> {
        std::iter::once(self.release.into()).chain(self.witness.map(Into::into))
    }
}
