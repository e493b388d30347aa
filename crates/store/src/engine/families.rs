//! The column families, and which records each holds.
//!
//! The keys of contents and of events only grow. In a family of its own, each kind fills tables that overlap no
//! other, and RocksDB moves those down its levels without writing them again.

use std::ops::Range;

use crate::generation::Generation;
use crate::keys;

pub const STATE: &str = "state";
/// Only format 1 has this family.
pub const LOG: &str = "log";
/// A directory of format 2 gets these at its first start. Records that it has stored before stay in [`STATE`]
/// until they are deleted.
pub const HISTORY: [(&str, &[u8]); 2] = [("contents", keys::CONTENTS), ("events", keys::EVENTS)];

pub fn all() -> impl Iterator<Item = &'static str> {
    [LOG, STATE].into_iter().chain(HISTORY.map(|(name, _)| name))
}

/// Returns the family of history that a key belongs in, if any.
pub fn history_of(key: &[u8]) -> Option<&'static str> {
    let record_key = key.get(Generation::PREFIX_BYTES..)?;
    HISTORY.into_iter().find(|(_, prefix)| record_key.starts_with(prefix)).map(|(name, _)| name)
}

/// Returns the families of history that may hold a key in `range`.
pub fn history_in(range: &Range<Vec<u8>>) -> impl Iterator<Item = &'static str> {
    let [start, end] = [&range.start, &range.end].map(|key| key.split_at_checked(Generation::PREFIX_BYTES));
    let in_one_generation = start.zip(end).filter(|(start, end)| start.0 == end.0);
    let overlaps = move |prefix: &[u8]| {
        in_one_generation.is_none_or(|((_, start), (_, end))| {
            (start < prefix || start.starts_with(prefix)) && prefix < end
        })
    };
    HISTORY.into_iter().filter(move |(_, prefix)| overlaps(prefix)).map(|(name, _)| name)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_range_touches_only_the_families_that_can_hold_its_keys() {
        let generation = Generation::default();
        let within =
            |start: &[u8], end: &[u8]| history_in(&(generation.key(start)..generation.key(end))).join(" ");
        assert_eq!([within(b"c", b"d"), within(b"d", b"e"), within(b"f", b"t")], ["", "", ""]);
        assert_eq!([within(b"e\x05", b"f"), within(b"h", b"t\0")], ["events", "contents"]);
        let (start, end) = generation.bounds();
        assert_eq!(history_in(&(start..end)).join(" "), "contents events");
    }
}
