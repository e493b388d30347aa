//! Shows how two versions of a config differ.

use std::time::Duration;

use console::Style;
use similar::TextDiff;

use crate::terminal::printable;

/// After this time the diff is still correct, but may not be minimal.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

/// One side of a diff: its name, and its content unless the config is absent.
pub type Side<'a> = (&'a str, Option<&'a str>);

/// Returns a unified diff, which is empty if both sides are equal.
pub fn unified((old_name, old): Side, (new_name, new): Side) -> String {
    let name = |name, text: Option<&str>| if text.is_some() { name } else { "/dev/null" };
    let mut config = TextDiff::configure();
    let diff = config.timeout(SEARCH_TIMEOUT).diff_lines(old.unwrap_or_default(), new.unwrap_or_default());
    diff.unified_diff().header(name(old_name, old), name(new_name, new)).to_string()
}

/// Colours a diff on a terminal. Carriage returns and byte order marks are escaped, as they may be the only
/// difference.
pub fn for_terminal(diff: &str) -> String {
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
    fn invisible_and_control_characters_are_escaped() {
        let diff = unified(("old", Some("a\n")), ("new", Some("\u{feff}a\t\u{1b}[2J\r\n")));
        let shown = for_terminal(&diff);
        assert_eq!(
            console::strip_ansi_codes(&shown),
            "--- old\n+++ new\n@@ -1 +1 @@\n-a\n+\\u{feff}a\t\\u{1b}[2J\\r\n"
        );
        assert_eq!(unified(("old", Some("a")), ("new", Some("a"))), "");
    }
}
