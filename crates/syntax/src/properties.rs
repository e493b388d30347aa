//! All that Java refuses in a properties file is a `\u` without four hex digits.

use java_properties::PropertiesIter;

use super::{Fault, line_starts};

pub(super) fn check(text: &str) -> Result<(), Fault> {
    // The parser is slow, and most files hold nothing that it could refuse.
    if next_suspect(text).is_none() {
        return Ok(());
    }
    // Unlike Java, it refuses surrogates, takes a sign for a digit, and drops a continued last line.
    let copy = text.replace("\\ud", "\\u0").replace("\\uD", "\\u0").replace('+', "-") + "\n\n";
    let mut lines = line_starts(text).zip(1..);
    for error in PropertiesIter::new(copy.as_bytes()).filter_map(Result::err) {
        let start = lines.find(|&(_, line)| Some(line) == error.line_number()).map_or(0, |(start, _)| start);
        // It also reads escapes in comments, and knows no column.
        if !text[start..].trim_start_matches([' ', '\t', '\x0c']).starts_with(['#', '!']) {
            let offset = start + next_suspect(&text[start..]).unwrap_or(0);
            return Err(Fault::new(offset, "`\\u` needs four hex digits; write a backslash as `\\\\`"));
        }
    }
    Ok(())
}

/// It may yet be harmless: in a comment, or continued on the next line.
fn next_suspect(text: &str) -> Option<usize> {
    text.match_indices("\\u").map(|(at, _)| at).find(|&at| {
        let escaped = text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        !escaped && text[at + 2..].bytes().take(4).filter(u8::is_ascii_hexdigit).count() < 4
    })
}
