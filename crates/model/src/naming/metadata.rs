//! The labels of an instance, a cluster or a service.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::validation::ValidationError;

/// What a pair takes besides its text. It is more than JSON and the log need, and about a third of its memory.
const PAIR_BYTES: usize = 24;

/// Pairs of strings, in the order of their names. A map would take several times the memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata(Arc<[(Box<str>, Box<str>)]>);

impl Metadata {
    /// Dubbo lists the methods of an interface here, and can exceed the 1,024 characters that Nacos allows.
    pub const BYTES_MAX: usize = 32 << 10;
    pub const ENTRIES_MAX: usize = 256;

    /// Of two pairs with one name, the later counts.
    pub fn new<S: AsRef<str>>(pairs: impl IntoIterator<Item = (S, S)>) -> Result<Self, ValidationError> {
        let metadata = Self::collect(pairs);
        metadata.check().map(|()| metadata)
    }

    pub(crate) fn check(&self) -> Result<(), ValidationError> {
        match (self.0.len(), self.text_bytes()) {
            (count, _) if count > Self::ENTRIES_MAX => {
                Err(ValidationError::TooMany { what: "entries of metadata", count, limit: Self::ENTRIES_MAX })
            }
            (_, bytes) if bytes > Self::BYTES_MAX => {
                Err(ValidationError::MetadataTooLarge { bytes, limit: Self::BYTES_MAX })
            }
            _ => Ok(()),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The most that the pairs take in a list or in the log.
    pub fn bytes(&self) -> usize {
        self.text_bytes() + PAIR_BYTES * self.0.len()
    }

    /// Returns these pairs, with those of `other` in place of any that have their names.
    pub fn overlaid_with(&self, other: &Self) -> Self {
        if other.is_empty() { self.clone() } else { Self::collect(self.iter().chain(other.iter())) }
    }

    pub fn without(&self, is_removed: impl Fn(&str) -> bool) -> Self {
        Self::collect(self.iter().filter(|(name, _)| !is_removed(name)))
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The size of the names and values in JSON, which is how SDKs get them.
    fn text_bytes(&self) -> usize {
        self.iter().map(|(name, value)| escaped_len(name) + escaped_len(value)).sum()
    }

    fn collect<S: AsRef<str>>(pairs: impl IntoIterator<Item = (S, S)>) -> Self {
        let boxed = pairs.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().into()));
        Self(boxed.collect::<BTreeMap<Box<str>, Box<str>>>().into_iter().collect())
    }
}

/// The most that `text` takes between the quotes of a JSON string.
pub(crate) fn escaped_len(text: &str) -> usize {
    let width = |byte| match byte {
        ..b' ' => r"\u0000".len(),
        b'"' | b'\\' => 2,
        _ => 1,
    };
    text.bytes().map(width).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_counts_the_escapes_of_json() {
        let fits = |piece: &str, count| Metadata::new([(String::new(), piece.repeat(count))]).is_ok();
        for (piece, width) in [("a", 1), ("\"", 2), ("配", 3), ("\u{1}", 6)] {
            let count = Metadata::BYTES_MAX / width;
            assert!(fits(piece, count) && !fits(piece, count + 1), "{piece:?}");
        }
    }

    #[test]
    fn many_small_pairs_take_no_more_than_their_estimate() {
        let metadata = Metadata::new((0..256).map(|number| (format!("{number:x}"), String::new()))).unwrap();
        assert!(serde_json::to_vec(&metadata.to_map()).unwrap().len() <= metadata.bytes());
        assert!(base::codec::encode(&metadata).len() <= metadata.bytes());
    }
}
