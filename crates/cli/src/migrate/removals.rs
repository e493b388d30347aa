//! What may be removed from the target when the source says that it has no such thing.

use std::collections::BTreeSet;

use super::Removes;
use super::mirror::IfAbsent;
use super::model::Key;
use super::survey::Survey;

/// From this many on, losing most configs at once looks like an accident.
const MASS_LOSS_MIN: usize = 20;

pub struct Removals {
    rule: Removes,
    /// What the source has had during this run, until the target has lost it too.
    seen: BTreeSet<Key>,
    seen_namespaces: BTreeSet<String>,
    /// Lost by the source in what looked like an accident.
    spared: BTreeSet<Key>,
}

impl Removals {
    pub fn new(rule: Removes) -> Self {
        let (seen, seen_namespaces, spared) = Default::default();
        Self { rule, seen, seen_namespaces, spared }
    }

    pub fn see(&mut self, survey: &Survey) {
        self.seen.extend(survey.source.configs.keys().cloned());
        self.seen_namespaces.extend(survey.source.namespaces.keys().cloned());
        self.spared.retain(|key| !survey.source.configs.contains_key(key) && !survey.target_lacks(key));
    }

    pub fn has_seen(&self, key: &Key) -> bool {
        self.seen.contains(key)
    }

    pub fn forget(&mut self, key: &Key) {
        self.seen.remove(key);
    }

    pub fn forget_namespace(&mut self, id: &str) {
        self.seen_namespaces.remove(id);
    }

    pub fn if_absent(&self, survey: &Survey, key: &Key) -> IfAbsent {
        match self.rule {
            _ if !survey.shows_absence_of(key) || self.spared.contains(key) => IfAbsent::Keep,
            _ if self.has_seen(key) => IfAbsent::Remove,
            Removes::Seen => IfAbsent::Keep,
            Removes::Copied => IfAbsent::RemoveCopy,
            Removes::All { .. } => IfAbsent::Remove,
        }
    }

    /// Returns those of `lost` that are to be removed: all or none. A source that loses most of its
    /// configs at once has more likely lost its database, or is the wrong one.
    ///
    /// That may have happened in the middle of `survey`, which then shows only a part of the loss.
    /// So `later` must have begun after the configs were found missing.
    pub fn confirm(&mut self, survey: &Survey, later: &Survey, lost: BTreeSet<Key>) -> BTreeSet<Key> {
        let missing = later
            .only_on_target()
            .filter(|key| self.has_seen(key) && self.if_absent(later, key) != IfAbsent::Keep);
        let lost_by_now: BTreeSet<_> = lost.iter().chain(missing).cloned().collect();
        if self.is_accident(survey, lost.len()) || self.is_accident(later, lost_by_now.len()) {
            self.spared.extend(lost_by_now);
            return BTreeSet::new();
        }
        lost
    }

    fn is_accident(&self, survey: &Survey, lost: usize) -> bool {
        let kept = survey.target.configs.len() - survey.only_on_target().count();
        let is_mass_loss = lost > kept && lost >= if kept == 0 { 2 } else { MASS_LOSS_MIN };
        let is_meant = self.rule == Removes::All { however_many: true } && !survey.source.configs.is_empty();
        is_mass_loss && !is_meant
    }

    pub fn spared(&self) -> Option<String> {
        (!self.spared.is_empty()).then(|| {
            format!(
                "the source has lost {} configs at once, as if its database were gone, so the target keeps them; \
                 if that loss is meant, run this with --prune and without --follow",
                self.spared.len()
            )
        })
    }

    pub fn may_remove_namespace(&self, survey: &Survey, id: &str) -> bool {
        survey.shows_absence_of_namespace(id)
            && self.spared.is_empty()
            && (matches!(self.rule, Removes::All { .. }) || self.seen_namespaces.contains(id))
    }
}
