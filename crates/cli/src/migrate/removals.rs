//! Decides which configs and namespaces may be removed from the target when the source lacks them.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use super::mirror::IfAbsent;
use super::model::Key;
use super::rules::RemovalPolicy;

/// Losing most configs at once looks like an accident if at least this many are lost.
const MASS_LOSS_MIN: usize = 20;

pub struct Removals {
    rule: RemovalPolicy,
    /// The configs that the source has had during this run. Each is forgotten once neither side has it.
    seen: BTreeSet<Key>,
    seen_namespaces: BTreeSet<String>,
    /// The configs that the target keeps, because the source seems to have lost them by accident.
    withheld: BTreeSet<Key>,
}

impl Removals {
    pub fn new(rule: RemovalPolicy) -> Self {
        let (seen, seen_namespaces, withheld) = Default::default();
        Self { rule, seen, seen_namespaces, withheld }
    }

    pub fn observe(&mut self, inventory: &Inventory) {
        self.seen.extend(inventory.source.configs.keys().cloned());
        self.seen_namespaces.extend(inventory.source.namespaces.keys().cloned());
        self.withheld
            .retain(|key| !inventory.source.configs.contains_key(key) && !inventory.target_lacks(key));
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

    pub fn if_absent(&self, inventory: &Inventory, key: &Key) -> IfAbsent {
        match self.rule {
            _ if !inventory.shows_absence_of(key) || self.withheld.contains(key) => IfAbsent::Keep,
            _ if self.has_seen(key) => IfAbsent::Remove,
            RemovalPolicy::Seen => IfAbsent::Keep,
            RemovalPolicy::Copied => IfAbsent::RemoveCopy,
            RemovalPolicy::All { .. } => IfAbsent::Remove,
        }
    }

    /// Returns those of `lost` that are to be removed: all or none. A source that loses most of its
    /// configs at once has more likely lost its database, or is the wrong one.
    ///
    /// The loss may have happened while `inventory` was taken, which then shows only part of it. So `later`
    /// must have been started after the configs were found missing.
    pub fn confirm(
        &mut self,
        inventory: &Inventory,
        later: &Inventory,
        lost: BTreeSet<Key>,
    ) -> BTreeSet<Key> {
        let missing = later
            .only_on_target()
            .filter(|key| self.has_seen(key) && self.if_absent(later, key) != IfAbsent::Keep);
        let lost_by_now: BTreeSet<_> = lost.iter().chain(missing).cloned().collect();
        if self.is_accident(inventory, lost.len()) || self.is_accident(later, lost_by_now.len()) {
            self.withheld.extend(lost_by_now);
            return BTreeSet::new();
        }
        lost
    }

    fn is_accident(&self, inventory: &Inventory, lost: usize) -> bool {
        let kept = inventory.target.configs.len() - inventory.only_on_target().count();
        let is_mass_loss = lost > kept && lost >= if kept == 0 { 2 } else { MASS_LOSS_MIN };
        let is_intended = self.rule == RemovalPolicy::All { allow_mass_removal: true }
            && !inventory.source.configs.is_empty();
        is_mass_loss && !is_intended
    }

    pub fn withheld(&self) -> Option<String> {
        (!self.withheld.is_empty()).then(|| {
            format!(
                "the source has lost {} configs at once, as if its database were gone, so the target keeps them; \
                 if that loss is meant, run this with --prune and without --follow",
                self.withheld.len()
            )
        })
    }

    pub fn may_remove_namespace(&self, inventory: &Inventory, id: &str) -> bool {
        inventory.shows_absence_of_namespace(id)
            && self.withheld.is_empty()
            && (matches!(self.rule, RemovalPolicy::All { .. }) || self.seen_namespaces.contains(id))
    }
}
