//! Estimates of the memory that a call needs, from loading data to sending it.

use serde::Serialize;

use crate::json;

/// The cost of one item of a list, such as a config without its content.
pub const ITEM: usize = 2 << 10;

/// Text is held as it was read, and up to three times more in the forms that it is converted to.
const COPIES: usize = 4;

/// JSON and HTML write some characters as six, such as `\u0001` and `&quot;`.
const ESCAPE_GROWTH: usize = 5;
/// gRPC copies the JSON into a frame.
const ESCAPED_COPIES: usize = 2;

/// The cost of text that needs no escaping.
pub fn of_text(bytes: usize) -> usize {
    bytes.saturating_mul(COPIES)
}

/// The cost of escaping text, in addition to [`of_text`].
pub fn of_escapes(text: &[u8]) -> usize {
    // A sum of bytes with no branch compiles to vector instructions. Each read pays for this.
    let is_control = |byte: u8| (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
    let is_markup = |byte: u8| (byte == b'"') | (byte == b'&') | (byte == b'<') | (byte == b'>');
    let count =
        |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(is_control(byte) | is_markup(byte))).sum::<u8>();
    let escaped: usize = text.chunks(128).map(|chunk| usize::from(count(chunk))).sum();
    escaped * ESCAPE_GROWTH * ESCAPED_COPIES
}

/// The cost of a record that may have long fields.
pub fn of_record(record: &impl Serialize) -> usize {
    of_text(json::length(record))
}

/// The cost of JSON of this size that is held as a tree of values.
pub fn of_json_tree(bytes: usize) -> usize {
    bytes.saturating_mul(8)
}

/// The parsers keep each key and anchor that they have seen, within limits of their own.
pub fn of_syntax_check(bytes: usize) -> usize {
    bytes.saturating_mul(32).min(200 << 20)
}
