//! Checks a properties file. The only thing that Java refuses in one is a `\u` without four hex digits.

use java_properties::PropertiesIter;

use super::diagnostic::{Diagnostic, line_starts};

pub(super) fn check(text: &str) -> Result<(), Diagnostic> {
    // The parser is slow, and most files have no escape that it could refuse.
    if next_bad_escape(text).is_none() {
        return Ok(());
    }
    // Unlike Java, the parser refuses surrogates, accepts a sign as a digit, and drops a continued last line.
    // The copy works around all three.
    let copy = text.replace("\\ud", "\\u0").replace("\\uD", "\\u0").replace('+', "-") + "\n\n";
    let mut lines = line_starts(text).zip(1..);
    for error in PropertiesIter::new(copy.as_bytes()).filter_map(Result::err) {
        let start = lines.find(|&(_, line)| Some(line) == error.line_number()).map_or(0, |(start, _)| start);
        // The parser also checks escapes in comments, and reports no column.
        if !text[start..].trim_start_matches([' ', '\t', '\x0c']).starts_with(['#', '!']) {
            let offset = start + next_bad_escape(&text[start..]).unwrap_or(0);
            return Err(Diagnostic::new(offset, "`\\u` needs four hex digits; write a backslash as `\\\\`"));
        }
    }
    Ok(())
}

/// Finds a `\u` without four hex digits. It may still be valid, in a comment or if the line is continued.
fn next_bad_escape(text: &str) -> Option<usize> {
    text.match_indices("\\u").map(|(at, _)| at).find(|&at| {
        let escaped = text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        !escaped && text[at + 2..].bytes().take(4).filter(u8::is_ascii_hexdigit).count() < 4
    })
}
