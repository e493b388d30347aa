//! Checks JSON without building a tree.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::diagnostic::{Diagnostic, start_of_row};

pub(super) fn check(text: &str) -> Result<(), Diagnostic> {
    // Spring Cloud Alibaba configures Jackson to allow comments, and nothing else beyond the standard.
    let mut parser = serde_json_lenient::Deserializer::from_str(text);
    parser.set_allow_comments(true);
    parser.set_ignore_trailing_commas(false);
    let Err(error) = Skipped::deserialize(&mut parser).and_then(|_| parser.end()) else { return Ok(()) };
    // The column is the number of bytes read, and the last of them is the offending one.
    let read = start_of_row(text, error.line()) + error.column();
    let offset = if error.is_eof() { text.len() } else { read.saturating_sub(1) };
    let message = error.to_string();
    Err(match message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause) {
        "recursion limit exceeded" => Diagnostic::too_deep(offset),
        cause => Diagnostic::new(offset, cause),
    })
}

/// Skips a value. With `IgnoredAny`, serde_json would neither limit the depth nor report a trailing comma.
struct Skipped;

impl<'de> Deserialize<'de> for Skipped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Skipped {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}
