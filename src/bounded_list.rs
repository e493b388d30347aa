//! Counts the items of a list as they are parsed: one can take far more memory than its JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    limit: usize,
    too_many: impl fmt::Display,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(List { items: Vec::new(), limit, too_many })
}

struct List<T, E> {
    items: Vec<T>,
    limit: usize,
    too_many: E,
}

impl<'de, T: Deserialize<'de>, E: fmt::Display> Visitor<'de> for List<T, E> {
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
