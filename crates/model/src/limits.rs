//! The limits on what one call may move.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

/// The most that one call moves: a page of a search, an export, an import or a clone.
pub struct BulkLimits;

impl BulkLimits {
    pub const CONFIGS_MAX: usize = 50_000;
    pub const BYTES_MAX: u64 = 64 << 20;
}

#[derive(Debug, thiserror::Error)]
#[error(
    "that is over the {} configs or {} MiB that one call can move; take fewer at a time",
    BulkLimits::CONFIGS_MAX,
    BulkLimits::BYTES_MAX >> 20
)]
pub struct OverBulkLimit;

/// Deserializes a list, and fails as soon as it exceeds `limit`. An item can take far more memory than its
/// JSON.
pub fn deserialize_bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    limit: usize,
    too_many: impl fmt::Display,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(BoundedList { items: Vec::new(), limit, too_many })
}

struct BoundedList<T, E> {
    items: Vec<T>,
    limit: usize,
    too_many: E,
}

impl<'de, T: Deserialize<'de>, E: fmt::Display> Visitor<'de> for BoundedList<T, E> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Vec<T>, A::Error> {
        while let Some(item) = entries.next_element()? {
            if self.items.len() == self.limit {
                return Err(A::Error::custom(self.too_many));
            }
            self.items.push(item);
        }
        Ok(self.items)
    }
}
