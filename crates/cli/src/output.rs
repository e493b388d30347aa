//! Chooses between text and `--json` output.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use crate::terminal::{eprint_line, print_line, printable_json, write_out};

/// A command prints either text or exactly one JSON value to stdout.
#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints a progress line. With `--json` it goes to stderr.
    pub fn info(self, line: impl Display) {
        if self.is_json {
            eprint_line(line);
        } else {
            print_line(line);
        }
    }

    pub fn show_diff(self, diff: &str) {
        let shown = crate::diff::for_terminal(diff);
        if self.is_json {
            std::io::stderr().write_all(console::strip_ansi_codes(&shown).as_bytes()).ok();
        } else {
            write_out(shown.as_bytes()).ok();
        }
    }

    pub fn end<T: Serialize>(self, result: &T, print_text: impl FnOnce(&T)) -> anyhow::Result<()> {
        if self.is_json {
            write_out(printable_json(&serde_json::to_string_pretty(result)?).as_bytes())?;
        } else {
            print_text(result);
        }
        Ok(())
    }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
