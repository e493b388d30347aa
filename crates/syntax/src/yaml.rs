//! Follows the parser's events, and so measures what aliases stand for without expanding them.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde_saphyr::granit_parser;
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle};

use super::yaml_spacing::{Spaced, Tabs};
use super::{DEPTH_MAX, Fault, line_starts, yaml_spacing};

const SPRING_TAGS: [&str; 13] = [
    "!!binary",
    "!!bool",
    "!!float",
    "!!int",
    "!!map",
    "!!merge",
    "!!null",
    "!!omap",
    "!!pairs",
    "!!seq",
    "!!set",
    "!!str",
    "!!timestamp",
];

/// What a node weighs besides its text, in bytes.
const NODE_WEIGHT: u64 = 16;
/// What all aliases together may weigh: a fixed amount, and more for each byte of the text.
const ALIASED_MAX: u64 = 32 << 20;
const ALIASED_MAX_PER_BYTE: u64 = 32;

/// These bound the memory. The first counts the keys of the mappings that are open at one time.
const KEYS_MAX: usize = 1_000_000;
const ANCHORS_MAX: usize = 100_000;

/// Returns a warning, if there is one.
pub(super) fn check(text: &str) -> Result<Option<Fault>, Fault> {
    match parse(text) {
        Err(fault) if text.as_bytes().get(fault.offset).is_some_and(|byte| b"#:[{".contains(byte)) => {
            let spaced = Spaced::of(text);
            let located = |fault| spaced.in_original(fault);
            parse(&spaced.text).map(|warning| warning.map(located)).map_err(located)
        }
        checked => checked,
    }
}

fn parse(text: &str) -> Result<Option<Fault>, Fault> {
    let (mut tabs, mut warning) = (Tabs::new(text), None);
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
        if let Event::Scalar { value, style, .. } = &event {
            let (is_plain, span) = (matches!(style, ScalarStyle::Plain { .. }), at..offset(&span.end));
            // A value that is left out has the place of some other token.
            let is_written = !is_plain
                || text
                    .get(span.clone())
                    .is_some_and(|own| !own.is_empty() && own.as_bytes().first() == value.as_bytes().first());
            if is_written {
                tabs.scalar(span, is_plain)?;
            } else if walk.awaits_key()
                && !has_properties(&event)
                && text.get(at..).is_some_and(|rest| rest.starts_with(':'))
            {
                return Err(Fault::new(at, "this colon has no key before it"));
            }
        }
        warning = warning.or_else(|| custom_tag(&event, text, at));
        walk.step(event, at)?;
        for (count, limit, what) in
            [(walk.open_keys, KEYS_MAX, "keys"), (walk.anchors.len(), ANCHORS_MAX, "anchors")]
        {
            if count > limit {
                return Err(Fault::new(at, format_args!("more than {limit} {what}")));
            }
        }
    }
    tabs.gap(text.len()).map(|()| warning)
}

fn has_properties(event: &Event) -> bool {
    matches!(event, Event::Scalar { anchor_id: 1.., .. } | Event::Scalar { tag: Some(_), .. })
}

/// Spring refuses it, and ShardingSphere has tags of its own. It is often a password that begins with `!`.
fn custom_tag(event: &Event, text: &str, node: usize) -> Option<Fault> {
    let (Event::Scalar { tag, .. } | Event::SequenceStart { tag, .. } | Event::MappingStart { tag, .. }) =
        event
    else {
        return None;
    };
    let tag = tag
        .as_ref()
        .filter(|tag| tag.original() != "!" && !SPRING_TAGS.contains(&tag.original().as_str()))?;
    let at = text.get(..node).and_then(|before| before.rfind(&tag.original())).unwrap_or(node);
    Some(Fault::new(at, "this is read as a tag, which Spring refuses; if it is a value, put it in quotes"))
}

/// The parser blames the scalar before a line that is indented with a tab.
fn tab_after(text: &str, scalar: usize) -> Fault {
    let mut lines = line_starts(text).filter(|&start| start > scalar);
    let tab = lines.find_map(|start| Some(start + yaml_spacing::indenting_tab(&text[start..])?));
    yaml_spacing::misplaced(tab.unwrap_or(scalar))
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

    fn awaits_key(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.awaits_key)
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
