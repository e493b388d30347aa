//! Shows how two versions of a config differ.

use std::time::Duration;

use console::Style;
use similar::TextDiff;

use crate::terminal::printable;

/// After this, the diff is still right, and may be longer than it needs to be.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

/// A name, and the content if there is any.
pub type Side<'a> = (&'a str, Option<&'a str>);

/// In the unified format. It is empty if both are the same.
pub fn unified((old_name, old): Side, (new_name, new): Side) -> String {
    let name = |name, text: Option<&str>| if text.is_some() { name } else { "/dev/null" };
    let mut config = TextDiff::configure();
    let diff = config.timeout(SEARCH_TIMEOUT).diff_lines(old.unwrap_or_default(), new.unwrap_or_default());
    diff.unified_diff().header(name(old_name, old), name(new_name, new)).to_string()
}

/// In colour on a terminal. A carriage return or a byte order mark shows, as it may be all that differs.
pub fn for_people(diff: &str) -> String {
    let lines = diff.split_terminator('\n').map(|line| {
        let style = match line.as_bytes() {
            [b'+', ..] => Style::new().green(),
            [b'-', ..] => Style::new().red(),
            [b'@', ..] => Style::new().cyan(),
            _ => Style::new(),
        };
        let line =
            line.split('\t').map(printable).collect::<Vec<_>>().join("\t").replace('\u{feff}', "\\u{feff}");
        format!("{}\n", style.apply_to(line))
    });
    lines.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_or_would_steer_a_terminal_is_spelled_out() {
        let diff = unified(("old", Some("a\n")), ("new", Some("\u{feff}a\t\u{1b}[2J\r\n")));
        let shown = for_people(&diff);
        assert_eq!(
            console::strip_ansi_codes(&shown),
            "--- old\n+++ new\n@@ -1 +1 @@\n-a\n+\\u{feff}a\t\\u{1b}[2J\\r\n"
        );
        assert_eq!(unified(("old", Some("a")), ("new", Some("a"))), "");
    }
}
