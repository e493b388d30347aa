//! A JSON object of strings, for both protocols.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

const STRINGS_MAX: usize = 256;
const STRING_BYTES_MAX: usize = 1 << 20;

/// Its size is bounded. Null values, which the Java SDK sends, are dropped. As in Nacos, a number or a boolean
/// becomes its text.
#[derive(Default)]
pub struct StringMap(pub BTreeMap<String, String>);

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for StringMap {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = entries.next_entry::<String, &RawValue>()? {
            let value = match value.get() {
                "null" => continue,
                text if text.starts_with(['"', '{', '[']) => {
                    serde_json::from_str(text).map_err(A::Error::custom)?
                }
                scalar => scalar.to_owned(),
            };
            if self.0.len() == STRINGS_MAX || value.len() > STRING_BYTES_MAX {
                return Err(A::Error::custom(format_args!(
                    "an object has over {STRINGS_MAX} entries, or one of over {STRING_BYTES_MAX} bytes"
                )));
            }
            self.0.insert(name, value);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_become_text_and_nulls_are_dropped() {
        let read = |json| serde_json::from_str::<StringMap>(json).map(|map| format!("{:?}", map.0)).ok();
        assert_eq!(
            read(r#"{"a": "\u0041", "b": 1.50, "c": true, "d": null}"#).unwrap(),
            r#"{"a": "A", "b": "1.50", "c": "true"}"#
        );
        assert_eq!(read(r#"{"a": ["b"]}"#), None);
    }
}
