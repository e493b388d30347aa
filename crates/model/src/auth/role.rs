//! The grants of one role, indexed so that a check takes no longer when there are many.

use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::auth::grant::{Grant, Right};
use crate::config::key::{ConfigKey, Key};

/// Up to this many grants, a linear scan is as fast as the index.
const UNINDEXED_MAX: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Role {
    grants: Vec<Grant>,
    /// Built lazily by the first check, so that adding many grants in a row builds it only once.
    #[serde(skip)]
    index: OnceLock<Option<Index>>,
}

/// Finds the grants that may cover a key. Each grant is indexed by a literal that all its keys contain.
#[derive(Debug)]
struct Index {
    literals: AhoCorasick,
    /// For each literal, the positions of the grants that are indexed by it.
    grants: Vec<Vec<usize>>,
}

impl Role {
    pub fn new(grants: Vec<Grant>) -> Self {
        Self { grants, index: OnceLock::new() }
    }

    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    pub fn allows(&self, right: Right, key: &impl Key) -> bool {
        let covers = |grant: &Grant| grant.allows(right, key);
        match self.index.get_or_init(|| Index::of(&self.grants)) {
            Some(index) => index.candidates(key).any(|position| covers(&self.grants[position])),
            None => self.grants.iter().any(covers),
        }
    }
}

impl PartialEq for Role {
    fn eq(&self, other: &Self) -> bool {
        self.grants == other.grants
    }
}

impl Eq for Role {}

impl Index {
    fn of(grants: &[Grant]) -> Option<Self> {
        if grants.len() <= UNINDEXED_MAX {
            return None;
        }
        let uses = grants.iter().flat_map(|grant| grant.keys.literals()).counts();
        // Every key contains the separator, so a grant with only wildcards is a candidate for every key.
        let separator = ConfigKey::SEPARATOR.to_string();
        let indexed = grants.iter().enumerate().map(|(position, grant)| {
            let rarest = grant.keys.literals().min_by_key(|literal| uses[literal]);
            (rarest.unwrap_or(&separator), position)
        });
        let (literals, grants): (Vec<_>, _) = indexed.into_group_map().into_iter().unzip();
        let literals = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(literals);
        Some(Self { literals: literals.ok()?, grants })
    }

    fn candidates(&self, key: &impl Key) -> impl Iterator<Item = usize> {
        let found = self.literals.find_overlapping_iter(key.joined());
        found.flat_map(|literal| &self.grants[literal.pattern().as_usize()]).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn role(resources: impl IntoIterator<Item = String>) -> Role {
        Role::new(resources.into_iter().map(|resource| Grant::parse(&resource, "r").unwrap()).collect())
    }

    proptest! {
        #[test]
        fn the_index_allows_what_any_one_grant_does(
            resources in prop::collection::vec("[ab*]{1,3}:[ab*]{1,3}:config/[ab*]{1,3}", 9..20),
            key in "[ab]{1,3}/[ab]{1,3}/[ab]{1,3}",
        ) {
            let (role, key) = (role(resources), ConfigKey::parse(&key).unwrap());
            let is_granted = role.grants().iter().any(|grant| grant.keys.matches(&key));
            prop_assert_eq!(role.allows(Right::Read, &key), is_granted);
            prop_assert!(!role.allows(Right::Write, &key));
        }
    }

    #[test]
    fn a_key_is_compared_with_few_of_a_thousand_grants_wherever_their_stars_are() {
        for form in
            ["prod:G:config/app-N.yaml", "prod:G:config/app-N.*", "*:*:config/*-N.yaml", "p*:team-N.:*"]
        {
            let role = role((0..1000).map(|number| form.replace('N', &number.to_string())));
            let key = ConfigKey::parse("prod/team-700./app-700.yaml").unwrap();
            assert_eq!(Index::of(role.grants()).unwrap().candidates(&key).collect_vec(), [700], "{form}");
        }
    }
}
