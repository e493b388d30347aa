use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use crate::terminal::{printable_json, remark, say, write_out};

/// A command prints words for people, or else one JSON value.
#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Beside JSON it goes to stderr.
    pub fn tell(self, line: impl Display) {
        if self.is_json {
            remark(line);
        } else {
            say(line);
        }
    }

    pub fn show_diff(self, diff: &str) {
        let shown = crate::diff::for_people(diff);
        if self.is_json {
            std::io::stderr().write_all(console::strip_ansi_codes(&shown).as_bytes()).ok();
        } else {
            write_out(shown.as_bytes()).ok();
        }
    }

    pub fn end<T: Serialize>(self, result: &T, in_words: impl FnOnce(&T)) -> anyhow::Result<()> {
        if self.is_json {
            write_out(printable_json(&serde_json::to_string_pretty(result)?).as_bytes())?;
        } else {
            in_words(result);
        }
        Ok(())
    }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
