//! Follows the parser's events, and so measures what aliases stand for without expanding them.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, ScalarStyle};

use super::{DEPTH_MAX, Fault, line_starts};

/// What a node weighs besides its text, in bytes.
const NODE_WEIGHT: u64 = 16;
/// What all aliases together may weigh: a fixed amount, and more for each byte of the text.
const ALIASED_MAX: u64 = 32 << 20;
const ALIASED_MAX_PER_BYTE: u64 = 32;

/// These bound the memory. The first counts the keys of the mappings that are open at one time.
const KEYS_MAX: usize = 1_000_000;
const ANCHORS_MAX: usize = 100_000;

pub(super) fn check(text: &str) -> Result<(), Fault> {
    let offset = |marker: &Marker| marker.byte_offset().unwrap_or(text.len());
    let options = granit_parser::options! { emit_comments: false, flow_nesting_limit: DEPTH_MAX };
    let allowance = ALIASED_MAX + ALIASED_MAX_PER_BYTE * text.len() as u64;
    let mut walk = Walk { open: Vec::new(), open_keys: 0, anchors: HashMap::new(), allowance };
    for parsed in Parser::new_from_str_with_options(text, options) {
        let (event, span) = parsed.map_err(|error| match error.kind() {
            ErrorKind::RecursionLimitExceeded => Fault::too_deep(offset(error.marker())),
            ErrorKind::TabInPlainScalar => tab_after(text, offset(error.marker())),
            cause => Fault::new(offset(error.marker()), cause),
        })?;
        let at = offset(&span.start);
        walk.step(event, at)?;
        for (count, limit, what) in
            [(walk.open_keys, KEYS_MAX, "keys"), (walk.anchors.len(), ANCHORS_MAX, "anchors")]
        {
            if count > limit {
                return Err(Fault::new(at, format_args!("more than {limit} {what}")));
            }
        }
    }
    Ok(())
}

/// The parser blames the scalar before a line that is indented with a tab.
fn tab_after(text: &str, scalar: usize) -> Fault {
    let tab = line_starts(text).filter(|&start| start > scalar).find_map(|start| {
        let line = text[start..].trim_start_matches(' ');
        let is_blank = line.trim_start_matches([' ', '\t']).starts_with(['\r', '\n', '#']);
        (line.starts_with('\t') && !is_blank).then_some(text.len() - line.len())
    });
    Fault::new(tab.unwrap_or(scalar), "a tab cannot indent a line")
}

struct Walk<'a> {
    open: Vec<Collection<'a>>,
    open_keys: usize,
    anchors: HashMap<usize, Size>,
    allowance: u64,
}

struct Collection<'a> {
    anchor: usize,
    size: Size,
    is_mapping: bool,
    awaits_key: bool,
    /// Each with whether it is a string, since `1` and `"1"` differ.
    keys: BTreeSet<(Cow<'a, str>, bool)>,
}

/// Of a node, with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    weight: u64,
    depth: usize,
}

impl<'a> Walk<'a> {
    fn step(&mut self, event: Event<'a>, at: usize) -> Result<(), Fault> {
        match event {
            Event::MappingStart { anchor_id, .. } => self.begin(anchor_id, true, at)?,
            Event::SequenceStart { anchor_id, .. } => self.begin(anchor_id, false, at)?,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                if let Some(Collection { anchor, size, keys, .. }) = self.open.pop() {
                    self.open_keys -= keys.len();
                    self.add(anchor, size);
                }
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let size = Size { weight: NODE_WEIGHT + value.len() as u64, depth: 0 };
                self.note_key(value, matches!(style, ScalarStyle::Plain { .. }), at)?;
                self.add(anchor_id, size);
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, at)?,
            Event::DocumentEnd { .. } => self.anchors = HashMap::new(),
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, anchor: usize, is_mapping: bool, at: usize) -> Result<(), Fault> {
        if self.open.len() == DEPTH_MAX {
            return Err(Fault::too_deep(at));
        }
        let size = Size { weight: NODE_WEIGHT, depth: 1 };
        self.open.push(Collection {
            anchor,
            size,
            is_mapping,
            awaits_key: is_mapping,
            keys: BTreeSet::new(),
        });
        Ok(())
    }

    fn note_key(&mut self, value: Cow<'a, str>, plain: bool, at: usize) -> Result<(), Fault> {
        let Some(mapping) = self.open.last_mut().filter(|parent| parent.awaits_key) else { return Ok(()) };
        // Spring takes several merges in one mapping.
        let is_merge = plain && value == "<<";
        let is_typed =
            plain && (matches!(&*value, "true" | "false" | "null") || value.parse::<f64>().is_ok());
        if is_merge || mapping.keys.insert((value, !is_typed)) {
            self.open_keys += usize::from(!is_merge);
            Ok(())
        } else {
            Err(Fault::new(at, "duplicate key"))
        }
    }

    fn alias(&mut self, anchor: usize, at: usize) -> Result<(), Fault> {
        // The parser refuses unknown anchors, so this one's node is still open.
        let size =
            *self.anchors.get(&anchor).ok_or_else(|| Fault::new(at, "an alias within its own anchor"))?;
        if self.open.len() + size.depth > DEPTH_MAX {
            return Err(Fault::too_deep(at));
        }
        let left = self.allowance.checked_sub(size.weight);
        self.allowance = left.ok_or_else(|| Fault::new(at, "aliases expand to too much"))?;
        self.add(0, size);
        Ok(())
    }

    /// Takes note of a whole node, whose `anchor` is 0 if it has none.
    fn add(&mut self, anchor: usize, size: Size) {
        if anchor != 0 {
            self.anchors.insert(anchor, size);
        }
        if let Some(parent) = self.open.last_mut() {
            parent.size.weight += size.weight;
            parent.size.depth = parent.size.depth.max(size.depth + 1);
            parent.awaits_key = parent.is_mapping && !parent.awaits_key;
        }
    }
}
