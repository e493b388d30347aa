//! Lets `${…}` stand where a format has no place for it, by checking a copy with numbers instead.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::ops::Range;

use super::Fault;

/// A much longer number is out of range in JSON.
const DIGITS_MAX: usize = 100;
/// Not round, so that a mask is unlikely to equal a key that is a number, such as a port.
const FIRST_SERIAL: usize = 371;

/// Returns the offset of a placeholder, if the text passes only thanks to this.
pub(super) fn tolerate(text: &str, check: fn(&str) -> Result<(), Fault>) -> Result<Option<usize>, Fault> {
    let Err(plain) = check(text) else { return Ok(None) };
    let Some(masked) = mask(text) else { return Err(plain) };
    match check(&masked) {
        Ok(()) => Ok(Some(plain.offset)),
        // The reading that gets further is the one that the author meant.
        Err(fault) => Err(if fault.offset >= plain.offset { fault } else { plain }),
    }
}

/// Every byte keeps its offset, and only equal placeholders get equal masks, since they may be keys.
fn mask(text: &str) -> Option<String> {
    let mut masked = String::new();
    let mut serials = HashMap::new();
    let mut counts_by_digits = [FIRST_SERIAL; DIGITS_MAX + 1];
    let mut line_start = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        let mut from = 0;
        while let Some(found) = next_unquoted(line.as_bytes(), from) {
            masked.push_str(&text[masked.len()..line_start + found.start]);
            let digits = found.len().min(DIGITS_MAX);
            let serial = *serials.entry(&line[found.clone()]).or_insert_with(|| {
                counts_by_digits[digits] += 1;
                counts_by_digits[digits]
            });
            let number = format!("{serial:0digits$}");
            masked.push('9');
            masked.push_str(&number[number.len() - (digits - 1)..]);
            masked.extend(repeat_n(' ', found.len() - digits));
            from = found.end;
        }
        line_start += line.len();
    }
    (!masked.is_empty()).then(|| {
        masked.push_str(&text[masked.len()..]);
        masked
    })
}

/// Within quotes a placeholder needs no mask, and a mask could cover the closing quote.
fn next_unquoted(line: &[u8], mut at: usize) -> Option<Range<usize>> {
    let mut quote = None;
    loop {
        match (quote, *line.get(at)?) {
            (None, b'$') if line.get(at + 1) == Some(&b'{') => return Some(at..at + length(&line[at..])?),
            // After a letter or a digit it is an apostrophe, or inches.
            (None, byte @ (b'"' | b'\'')) if !line[..at].last().is_some_and(u8::is_ascii_alphanumeric) => {
                quote = Some(byte);
            }
            (Some(b'"'), b'\\') => at += 1,
            (Some(open), byte) if open == byte => quote = None,
            _ => {}
        }
        at += 1;
    }
}

/// Up to the brace that matches the first one, unless a string is open there.
fn length(placeholder: &[u8]) -> Option<usize> {
    let (mut depth, mut quoted) = (0_usize, false);
    for (at, byte) in placeholder.iter().enumerate() {
        match byte {
            b'"' => quoted = !quoted,
            b'{' if !quoted => depth += 1,
            b'}' if !quoted && depth == 1 => return Some(at + 1),
            b'}' if !quoted => depth -= 1,
            _ => {}
        }
    }
    None
}
