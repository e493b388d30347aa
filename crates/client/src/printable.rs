//! Keeps text from a server from steering a terminal.

use std::fmt;

/// Names and messages come from another server, and must not steer the terminal.
pub fn printable(text: impl fmt::Display) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.to_string().chars().map(escape).collect()
}
