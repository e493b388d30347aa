//! Preserves the exact bytes of content that is edited in a browser. A browser normalizes line endings and
//! replaces NUL, so each line that comes back unedited is restored from the original.

use itertools::Itertools;

use super::line_diff::{Run, line_diff, lines};

const BOM: &str = "\u{feff}";

/// Returns `text` as a textarea would hold it. The byte order mark is removed, because it is invisible there
/// and could be deleted by accident.
pub fn for_editing(text: &str) -> String {
    normalize(text.strip_prefix(BOM).unwrap_or(text))
}

/// Returns `text` as a single-line input would hold it.
pub fn in_one_line(text: &str) -> String {
    normalize(text).replace('\n', "")
}

/// Returns the content to store for `typed`, which is an edit of [`for_editing`] of `original`.
pub fn restore(original: &str, typed: &str) -> String {
    let (bom, original) = original.split_at(if original.starts_with(BOM) { BOM.len() } else { 0 });
    let (shown, typed) = (normalize(original), normalize(typed));
    let ends = lines(original).map(end_of).counts();
    let usual_end = ["\r", "\r\n", "\n"].into_iter().max_by_key(|end| ends.get(end)).unwrap_or("\n");

    let mut content = String::with_capacity(original.len()) + bom;
    let (mut old_lines, mut new_lines) = (lines(original).zip(lines(&shown)), lines(&typed));
    for Run { old, new, .. } in line_diff(&shown, &typed) {
        let mut replaced = old_lines.by_ref().take(old);
        for line in new_lines.by_ref().take(new) {
            match (replaced.next(), line.strip_suffix('\n')) {
                (Some((same, normalized)), _) if normalized == line => push_line(&mut content, same),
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

/// Appends a line. An empty LF line after a lone CR gets a CR, as the two would otherwise merge into one
/// CRLF.
fn push_line(content: &mut String, line: &str) {
    *content += if content.ends_with('\r') && line == "\n" { "\r" } else { line };
}

fn normalize(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}")
}

fn end_of(line: &str) -> &str {
    &line[line.trim_end_matches(['\r', '\n']).len()..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns `text` as a form submits it.
    fn submitted(text: &str) -> String {
        text.replace('\n', "\r\n")
    }

    #[test]
    fn edited_lines_take_the_surrounding_line_endings() {
        for (original, typed, content) in [
            ("", "a\nb\n", "a\nb\n"),
            ("\u{feff}a\r\nb\r\n", "a\nB\nc\n", "\u{feff}a\r\nB\r\nc\r\n"),
            ("a\r\nb\nc\r\n\0\r", "new\na\nB\nc\n\u{fffd}\n", "new\r\na\r\nB\nc\r\n\0\r"),
            ("a\r\nb", "a\nb\nc", "a\r\nb\r\nc"),
        ] {
            assert_eq!(restore(original, &submitted(typed)), content);
        }
    }

    proptest! {
        #[test]
        fn unedited_content_keeps_every_byte(original in "[ab\r\n\0\u{feff}\u{fffd}\u{2028}]{0,20}") {
            prop_assert_eq!(restore(&original, &submitted(&for_editing(&original))), original);
        }

        #[test]
        fn edited_content_reads_back_as_typed(original in "[ab\r\n]{0,20}", typed in "[ab\n]{0,20}") {
            prop_assert_eq!(for_editing(&restore(&original, &submitted(&typed))), typed);
        }
    }
}
