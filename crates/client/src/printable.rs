//! Makes text from a server safe to print.

use std::fmt;

/// Escapes control characters, so that a server cannot send escape sequences to the terminal.
pub fn printable(text: impl fmt::Display) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.to_string().chars().map(escape).collect()
}
