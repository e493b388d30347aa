use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use crate::terminal::{printable, say};

/// A command prints words for people, or else one JSON value.
#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Beside JSON it goes to stderr.
    pub fn tell(self, line: impl Display) {
        if self.is_json {
            writeln!(std::io::stderr(), "{}", printable(line)).ok();
        } else {
            say(line);
        }
    }

    pub fn end<T: Serialize>(self, result: &T, in_words: impl FnOnce(&T)) -> anyhow::Result<()> {
        if self.is_json {
            writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(result)?).ok();
        } else {
            in_words(result);
        }
        Ok(())
    }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
