//! Where SnakeYAML differs from the specification, which our parser follows: it takes a tab for a space only
//! within a scalar or behind a plain one, and needs no space before a comment or between a colon and a bracket.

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

/// The text with the spaces that only the specification asks for.
pub(super) struct Spaced {
    pub(super) text: String,
    /// Their offsets in that text.
    added: Vec<usize>,
}

impl Spaced {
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

    pub(super) fn in_original(&self, Fault { offset, cause }: Fault) -> Fault {
        Fault { offset: offset - self.added.partition_point(|&space| space < offset), cause }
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
