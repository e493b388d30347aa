//! Errors and warnings, and their positions in the text.

use std::fmt::Display;

use model::config::{ConfigType, SyntaxError};

/// The nesting limit of serde_json, which is applied to the other formats too.
pub const DEPTH_MAX: usize = 127;
const CAUSE_CHARS_MAX: usize = 200;

/// An error or a warning at a byte offset.
pub struct Diagnostic {
    pub offset: usize,
    pub cause: String,
}

impl Diagnostic {
    pub fn new(offset: usize, cause: impl Display) -> Self {
        Self { offset, cause: cause.to_string() }
    }

    pub fn too_deep(offset: usize) -> Self {
        Self::new(offset, format_args!("nested more than {DEPTH_MAX} levels deep"))
    }

    pub fn locate(self, syntax: ConfigType, text: &str) -> SyntaxError {
        let offset = text.floor_char_boundary(self.offset);
        let (start, line) =
            line_starts(text).take_while(|&start| start <= offset).zip(1..).last().unwrap_or((0, 1));
        let column = text[start..offset].trim_end_matches('\r').chars().count() + 1;
        // Parsers quote the unexpected character, which may be a line break, so escape it.
        let mut cause = String::new();
        for character in self.cause.chars().take(CAUSE_CHARS_MAX) {
            if character.is_control() {
                cause.extend(character.escape_default());
            } else {
                cause.push(character);
            }
        }
        SyntaxError { syntax, line, column, cause }
    }
}

/// Returns the offset of each line, where a line ends in LF, CRLF or a lone CR.
pub fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let ends = text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
    std::iter::once(0).chain(ends.map(|(at, _)| at + 1))
}

/// Returns the offset of a line as a parser numbers it: from 1, and counting only LF.
pub fn start_of_row(text: &str, row: usize) -> usize {
    text.split_inclusive('\n').take(row.saturating_sub(1)).map(str::len).sum()
}
