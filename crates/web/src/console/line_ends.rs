//! A browser rewrites the line ends of whatever it edits, and cannot hold a NUL. So each line that comes
//! back as it went out gets its own bytes again.

use itertools::Itertools;

use super::line_diff::{Run, line_diff, lines};

const BOM: &str = "\u{feff}";

/// What a browser makes of `text`. The byte order mark is left out, where it would be deleted unseen.
pub fn for_editing(text: &str) -> String {
    as_in_a_browser(text.strip_prefix(BOM).unwrap_or(text))
}

/// What a field of one line makes of `text`.
pub fn in_one_line(text: &str) -> String {
    as_in_a_browser(text).replace('\n', "")
}

/// The content that is meant by `typed`, which began as [`for_editing`] of `original`.
pub fn restore(original: &str, typed: &str) -> String {
    let (bom, original) = original.split_at(if original.starts_with(BOM) { BOM.len() } else { 0 });
    let (shown, typed) = (as_in_a_browser(original), as_in_a_browser(typed));
    let ends = lines(original).map(end_of).counts();
    let usual_end = ["\r", "\r\n", "\n"].into_iter().max_by_key(|end| ends.get(end)).unwrap_or("\n");

    let mut content = String::with_capacity(original.len()) + bom;
    let (mut old_lines, mut new_lines) = (lines(original).zip(lines(&shown)), lines(&typed));
    for Run { old, new, .. } in line_diff(&shown, &typed) {
        let mut replaced = old_lines.by_ref().take(old);
        for line in new_lines.by_ref().take(new) {
            match (replaced.next(), line.strip_suffix('\n')) {
                (Some((same, as_shown)), _) if as_shown == line => push_line(&mut content, same),
                (replaced, Some(body)) => {
                    let end = replaced.map(|(line, _)| end_of(line)).filter(|end| !end.is_empty());
                    push_line(&mut content, &[body, end.unwrap_or(usual_end)].concat());
                }
                (_, None) => content += line,
            }
        }
        replaced.for_each(drop);
    }
    content
}

/// After a lone CR, an LF would join it, and an empty line be lost.
fn push_line(content: &mut String, line: &str) {
    *content += if content.ends_with('\r') && line == "\n" { "\r" } else { line };
}

fn as_in_a_browser(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}")
}

fn end_of(line: &str) -> &str {
    &line[line.trim_end_matches(['\r', '\n']).len()..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As a form sends it.
    fn sent(text: &str) -> String {
        text.replace('\n', "\r\n")
    }

    #[test]
    fn only_the_edited_lines_change_and_they_take_the_ends_around_them() {
        for (original, typed, content) in [
            ("", "a\nb\n", "a\nb\n"),
            ("\u{feff}a\r\nb\r\n", "a\nB\nc\n", "\u{feff}a\r\nB\r\nc\r\n"),
            ("a\r\nb\nc\r\n\0\r", "new\na\nB\nc\n\u{fffd}\n", "new\r\na\r\nB\nc\r\n\0\r"),
            ("a\r\nb", "a\nb\nc", "a\r\nb\r\nc"),
        ] {
            assert_eq!(restore(original, &sent(typed)), content);
        }
    }

    proptest! {
        #[test]
        fn what_is_not_edited_keeps_every_byte(original in "[ab\r\n\0\u{feff}\u{fffd}\u{2028}]{0,20}") {
            prop_assert_eq!(restore(&original, &sent(&for_editing(&original))), original);
        }

        #[test]
        fn what_is_edited_reads_as_it_was_typed(original in "[ab\r\n]{0,20}", typed in "[ab\n]{0,20}") {
            prop_assert_eq!(for_editing(&restore(&original, &sent(&typed))), typed);
        }
    }
}
