//! The table of key spaces.

use itertools::Itertools;

use crate::keys::{ALARMS, KEY_SPACES, LAST_VERIFIED};

/// A scan of one key space must not return the records of another. Format 1 has one exception, which is
/// harmless: both of its key spaces hold a single record, and they have the same policy.
#[test]
fn no_prefix_begins_with_another() {
    let pairs = KEY_SPACES.iter().map(|space| space.prefix).tuple_combinations();
    let overlaps = pairs.filter(|(a, b)| a.starts_with(b) || b.starts_with(a));
    assert_eq!(overlaps.collect_vec(), [(ALARMS, LAST_VERIFIED)]);
}
