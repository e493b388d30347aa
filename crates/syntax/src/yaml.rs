//! Checks YAML from the parser's events, and measures aliases without expanding them.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde_saphyr::granit_parser;
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle};

use super::diagnostic::{DEPTH_MAX, Diagnostic, line_starts};
use super::yaml_spacing;
use super::yaml_spacing::{SpacedText, TabChecker};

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

/// The bytes that a node counts for, besides its text.
const NODE_WEIGHT: u64 = 16;
/// The limit on the expanded size of all aliases: a fixed amount, plus more for each byte of the text.
const ALIASED_MAX: u64 = 32 << 20;
const ALIASED_MAX_PER_BYTE: u64 = 32;

/// These limits bound the memory. `KEYS_MAX` counts the keys of all mappings that are open at once.
const KEYS_MAX: usize = 1_000_000;
const ANCHORS_MAX: usize = 100_000;

/// Returns a warning, if there is one.
pub(super) fn check(text: &str) -> Result<Option<Diagnostic>, Diagnostic> {
    match parse(text) {
        Err(error) if text.as_bytes().get(error.offset).is_some_and(|byte| b"#:[{".contains(byte)) => {
            let spaced = SpacedText::of(text);
            let located = |diagnostic| spaced.in_original(diagnostic);
            parse(&spaced.text).map(|warning| warning.map(located)).map_err(located)
        }
        checked => checked,
    }
}

fn parse(text: &str) -> Result<Option<Diagnostic>, Diagnostic> {
    let (mut tabs, mut warning) = (TabChecker::new(text), None);
    let offset = |marker: &Marker| marker.byte_offset().unwrap_or(text.len());
    let options = granit_parser::options! { emit_comments: false, flow_nesting_limit: DEPTH_MAX };
    let alias_budget = ALIASED_MAX + ALIASED_MAX_PER_BYTE * text.len() as u64;
    let mut checker = Checker { open: Vec::new(), open_keys: 0, anchors: HashMap::new(), alias_budget };
    for parsed in Parser::new_from_str_with_options(text, options) {
        let (event, span) = parsed.map_err(|error| match error.kind() {
            ErrorKind::RecursionLimitExceeded => Diagnostic::too_deep(offset(error.marker())),
            ErrorKind::TabInPlainScalar => tab_after(text, offset(error.marker())),
            cause => Diagnostic::new(offset(error.marker()), cause),
        })?;
        let at = offset(&span.start);
        if let Event::Scalar { value, style, .. } = &event {
            let (is_plain, span) = (matches!(style, ScalarStyle::Plain { .. }), at..offset(&span.end));
            // An omitted value has no text, and the parser gives it the span of another token.
            let is_written = !is_plain
                || text
                    .get(span.clone())
                    .is_some_and(|own| !own.is_empty() && own.as_bytes().first() == value.as_bytes().first());
            if is_written {
                tabs.scalar(span, is_plain)?;
            } else if checker.expects_key()
                && !has_properties(&event)
                && text.get(at..).is_some_and(|rest| rest.starts_with(':'))
            {
                return Err(Diagnostic::new(at, "this colon has no key before it"));
            }
        }
        warning = warning.or_else(|| custom_tag(&event, text, at));
        checker.step(event, at)?;
        for (count, limit, what) in
            [(checker.open_keys, KEYS_MAX, "keys"), (checker.anchors.len(), ANCHORS_MAX, "anchors")]
        {
            if count > limit {
                return Err(Diagnostic::new(at, format_args!("more than {limit} {what}")));
            }
        }
    }
    tabs.gap(text.len()).map(|()| warning)
}

fn has_properties(event: &Event) -> bool {
    matches!(event, Event::Scalar { anchor_id: 1.., .. } | Event::Scalar { tag: Some(_), .. })
}

/// Warns of a custom tag, which is often an unquoted password that begins with `!`. Spring refuses such tags,
/// but ShardingSphere uses them, so they are not errors.
fn custom_tag(event: &Event, text: &str, node: usize) -> Option<Diagnostic> {
    let (Event::Scalar { tag, .. } | Event::SequenceStart { tag, .. } | Event::MappingStart { tag, .. }) =
        event
    else {
        return None;
    };
    let tag = tag
        .as_ref()
        .filter(|tag| tag.original() != "!" && !SPRING_TAGS.contains(&tag.original().as_str()))?;
    let at = text.get(..node).and_then(|before| before.rfind(&tag.original())).unwrap_or(node);
    Some(Diagnostic::new(
        at,
        "this is read as a tag, which Spring refuses; if it is a value, put it in quotes",
    ))
}

/// Locates a tab that indents a line. The parser reports the scalar before that line instead.
fn tab_after(text: &str, scalar: usize) -> Diagnostic {
    let mut lines = line_starts(text).filter(|&start| start > scalar);
    let tab = lines.find_map(|start| Some(start + yaml_spacing::indenting_tab(&text[start..])?));
    yaml_spacing::misplaced_tab(tab.unwrap_or(scalar))
}

struct Checker<'a> {
    open: Vec<Collection<'a>>,
    open_keys: usize,
    anchors: HashMap<usize, Size>,
    alias_budget: u64,
}

struct Collection<'a> {
    anchor: usize,
    size: Size,
    is_mapping: bool,
    expects_key: bool,
    /// Each key, and whether it is a string, since `1` and `"1"` are different keys.
    keys: BTreeSet<(Cow<'a, str>, bool)>,
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    weight: u64,
    depth: usize,
}

impl<'a> Checker<'a> {
    fn step(&mut self, event: Event<'a>, at: usize) -> Result<(), Diagnostic> {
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
                self.add_key(value, matches!(style, ScalarStyle::Plain { .. }), at)?;
                self.add(anchor_id, size);
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, at)?,
            Event::DocumentEnd { .. } => self.anchors = HashMap::new(),
            _ => {}
        }
        Ok(())
    }

    fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.expects_key)
    }

    fn begin(&mut self, anchor: usize, is_mapping: bool, at: usize) -> Result<(), Diagnostic> {
        if self.open.len() == DEPTH_MAX {
            return Err(Diagnostic::too_deep(at));
        }
        let size = Size { weight: NODE_WEIGHT, depth: 1 };
        self.open.push(Collection {
            anchor,
            size,
            is_mapping,
            expects_key: is_mapping,
            keys: BTreeSet::new(),
        });
        Ok(())
    }

    fn add_key(&mut self, value: Cow<'a, str>, plain: bool, at: usize) -> Result<(), Diagnostic> {
        let Some(mapping) = self.open.last_mut().filter(|parent| parent.expects_key) else { return Ok(()) };
        // Spring accepts several merge keys in one mapping.
        let is_merge = plain && value == "<<";
        let is_typed =
            plain && (matches!(&*value, "true" | "false" | "null") || value.parse::<f64>().is_ok());
        if is_merge || mapping.keys.insert((value, !is_typed)) {
            self.open_keys += usize::from(!is_merge);
            Ok(())
        } else {
            Err(Diagnostic::new(at, "duplicate key"))
        }
    }

    fn alias(&mut self, anchor: usize, at: usize) -> Result<(), Diagnostic> {
        // The parser refuses unknown anchors, so an anchor without a size belongs to a node that is still
        // open.
        let size = *self
            .anchors
            .get(&anchor)
            .ok_or_else(|| Diagnostic::new(at, "an alias within its own anchor"))?;
        if self.open.len() + size.depth > DEPTH_MAX {
            return Err(Diagnostic::too_deep(at));
        }
        let left = self.alias_budget.checked_sub(size.weight);
        self.alias_budget = left.ok_or_else(|| Diagnostic::new(at, "aliases expand to too much"))?;
        self.add(0, size);
        Ok(())
    }

    /// Records a finished node. `anchor` is 0 if the node has none.
    fn add(&mut self, anchor: usize, size: Size) {
        if anchor != 0 {
            self.anchors.insert(anchor, size);
        }
        if let Some(parent) = self.open.last_mut() {
            parent.size.weight += size.weight;
            parent.size.depth = parent.size.depth.max(size.depth + 1);
            parent.expects_key = parent.is_mapping && !parent.expects_key;
        }
    }
}
