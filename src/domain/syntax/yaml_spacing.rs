//! Where SnakeYAML differs from the specification, which our parser follows: it takes a tab for a space only
//! within a scalar or behind a plain one, and needs no space before a comment.

use std::iter::repeat_n;
use std::ops::Range;

use super::Fault;

/// Is told of each scalar in turn, and looks at the text between them.
pub(super) struct Tabs<'a> {
    text: &'a str,
    has_any: bool,
    seen_to: usize,
    is_behind_plain: bool,
}

impl<'a> Tabs<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, has_any: text.contains('\t'), seen_to: 0, is_behind_plain: false }
    }

    pub(super) fn scalar(&mut self, span: Range<usize>, is_plain: bool) -> Result<(), Fault> {
        if !self.has_any || span.start < self.seen_to {
            return Ok(());
        }
        self.gap(span.start)?;
        let continued = self.lines(span.clone()).skip(1).filter(|_| is_plain);
        if let Some(tab) = continued.filter_map(|(at, line)| Some(at + indenting_tab(line)?)).next() {
            return Err(misplaced(tab));
        }
        (self.seen_to, self.is_behind_plain) = (span.end, is_plain);
        Ok(())
    }

    /// The text from the last scalar to `end` has only indicators, anchors, tags and comments.
    pub(super) fn gap(&self, end: usize) -> Result<(), Fault> {
        for (at, line) in self.lines(self.seen_to..end).filter(|_| self.has_any) {
            let is_trailing = self.is_behind_plain && at == self.seen_to;
            let rest = if is_trailing { line.trim_start_matches([' ', '\t']) } else { line };
            if let Some(tab) = rest.split('#').next().and_then(|code| code.find('\t')) {
                return Err(misplaced(at + line.len() - rest.len() + tab));
            }
        }
        Ok(())
    }

    fn lines(&self, span: Range<usize>) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
        let lines = self.text.get(span.clone()).unwrap_or_default().split_inclusive(['\n', '\r']);
        lines.scan(span.start, |at, line| Some((std::mem::replace(at, *at + line.len()), line)))
    }
}

pub(super) fn indenting_tab(line: &str) -> Option<usize> {
    let rest = line.trim_start_matches(' ');
    rest.starts_with('\t').then_some(line.len() - rest.len())
}

pub(super) fn misplaced(tab: usize) -> Fault {
    Fault::new(tab, "a tab cannot stand here; use spaces")
}

/// A copy in which each comment that touches a closing quote or bracket is spaces instead.
pub(super) fn without_touching_comments(text: &str) -> String {
    let mut copy = String::with_capacity(text.len());
    for line in text.split_inclusive(['\n', '\r']) {
        let end = line.trim_end_matches(['\n', '\r']).len();
        let comment = touching_comment(&line.as_bytes()[..end]).unwrap_or(end);
        copy.push_str(&line[..comment]);
        copy.extend(repeat_n(' ', end - comment));
        copy.push_str(&line[end..]);
    }
    copy
}

fn touching_comment(line: &[u8]) -> Option<usize> {
    let (mut at, mut quote) = (0_usize, None);
    loop {
        let before = at.checked_sub(1).and_then(|before| line.get(before));
        match (quote, *line.get(at)?) {
            (None, b'#') if before.is_some_and(|byte| b"\"'[]{},".contains(byte)) => return Some(at),
            (None, byte @ (b'"' | b'\'')) if before.is_none_or(|before| b" :[{,'".contains(before)) => {
                quote = Some(byte)
            }
            (Some(b'"'), b'\\') => at += 1,
            (Some(open), byte) if open == byte => quote = None,
            _ => {}
        }
        at += 1;
    }
}
