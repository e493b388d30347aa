//! Whitespace rules in which SnakeYAML differs from the specification, which our parser follows.
//!
//! SnakeYAML accepts a tab as a space only within a scalar or after a plain one. It needs no space before a
//! comment, or between a colon and a bracket.

use std::ops::Range;

use super::diagnostic::Diagnostic;

/// Finds the tabs that SnakeYAML refuses. It is given each scalar in order, and checks the text between them.
pub(super) struct TabChecker<'a> {
    text: &'a str,
    has_tabs: bool,
    checked_to: usize,
    is_after_plain: bool,
}

impl<'a> TabChecker<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, has_tabs: text.contains('\t'), checked_to: 0, is_after_plain: false }
    }

    pub(super) fn scalar(&mut self, span: Range<usize>, is_plain: bool) -> Result<(), Diagnostic> {
        if !self.has_tabs || span.start < self.checked_to {
            return Ok(());
        }
        self.gap(span.start)?;
        let continued = self.lines(span.clone()).skip(1).filter(|_| is_plain);
        if let Some(tab) = continued.filter_map(|(at, line)| Some(at + indenting_tab(line)?)).next() {
            return Err(misplaced_tab(tab));
        }
        (self.checked_to, self.is_after_plain) = (span.end, is_plain);
        Ok(())
    }

    /// Checks the text from the last scalar to `end`, which holds only indicators, anchors, tags and
    /// comments.
    pub(super) fn gap(&self, end: usize) -> Result<(), Diagnostic> {
        for (at, line) in self.lines(self.checked_to..end).filter(|_| self.has_tabs) {
            let is_trailing = self.is_after_plain && at == self.checked_to;
            let rest = if is_trailing { line.trim_start_matches([' ', '\t']) } else { line };
            if let Some(tab) = rest.split('#').next().and_then(|code| code.find('\t')) {
                return Err(misplaced_tab(at + line.len() - rest.len() + tab));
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

pub(super) fn misplaced_tab(tab: usize) -> Diagnostic {
    Diagnostic::new(tab, "a tab is not allowed here; use spaces")
}

/// A copy of the text with the spaces added that the specification requires and SnakeYAML does not.
pub(super) struct SpacedText {
    pub(super) text: String,
    /// The offsets of the added spaces in `text`.
    added: Vec<usize>,
}

impl SpacedText {
    pub(super) fn of(original: &str) -> Self {
        let (mut text, mut added) = (String::with_capacity(original.len()), Vec::new());
        for line in original.split_inclusive(['\n', '\r']) {
            let mut copied = 0;
            for at in missing_spaces(line.as_bytes()) {
                text.push_str(&line[std::mem::replace(&mut copied, at)..at]);
                added.push(text.len());
                text.push(' ');
            }
            text.push_str(&line[copied..]);
        }
        Self { text, added }
    }

    pub(super) fn in_original(&self, Diagnostic { offset, cause }: Diagnostic) -> Diagnostic {
        Diagnostic { offset: offset - self.added.partition_point(|&space| space < offset), cause }
    }
}

fn missing_spaces(line: &[u8]) -> Vec<usize> {
    let (mut places, mut quote, mut depth, mut at) = (Vec::new(), None, 0_usize, 0);
    while let Some(&byte) = line.get(at) {
        let before = if at == 0 { b' ' } else { line[at - 1] };
        match (quote, byte) {
            (None, b'#') if before == b' ' => break,
            (None, b'#') if b"\"'[]{},".contains(&before) => {
                places.push(at);
                break;
            }
            (None, b'[' | b'{') if depth > 0 || before == b' ' => {
                places.extend((before == b':').then_some(at));
                depth += 1;
            }
            (None, b']' | b'}') => depth = depth.saturating_sub(1),
            (None, b'"' | b'\'') if b" :[{,'".contains(&before) => quote = Some(byte),
            (Some(b'"'), b'\\') => at += 1,
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        at += 1;
    }
    places
}
