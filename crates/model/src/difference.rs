//! What has changed between two copies of a persistent map.

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

/// A key whose value differs between two copies.
pub struct Difference<'a, K, V> {
    pub key: &'a K,
    pub before: Option<&'a V>,
    pub after: Option<&'a V>,
}

/// It skips what the copies share, so it takes time in proportion to the change.
pub fn differences<'a, K: Ord, V: PartialEq>(
    before: &'a OrdMap<K, V>,
    after: &'a OrdMap<K, V>,
) -> impl Iterator<Item = Difference<'a, K, V>> {
    before.diff(after).map(|item| match item {
        DiffItem::Add(key, new) => Difference { key, before: None, after: Some(new) },
        DiffItem::Update { old: (key, old), new: (_, new) } => {
            Difference { key, before: Some(old), after: Some(new) }
        }
        DiffItem::Remove(key, old) => Difference { key, before: Some(old), after: None },
    })
}
