use std::time::{Duration, Instant};

use maud::{Markup, html};
use similar::{ChangeTag, InlineChange, TextDiff};

use crate::blocking;
use crate::console::language::Language;

const CONTEXT_LINES: usize = 3;
const ROWS_OF_A_KIND_MAX: usize = 2500;
/// After this, the diff is still right, and may be longer than it needs to be.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

/// What is absent counts as empty.
pub async fn difference(language: Language, old: Option<&str>, new: Option<&str>) -> Markup {
    let [old, new] = [old, new].map(|text| text.unwrap_or_default().to_owned());
    blocking::sized((old.len() + new.len()) * 64, move || difference_now(language, &old, &new)).await
}

/// It may keep a core busy for long.
pub fn difference_now(language: Language, old: &str, new: &str) -> Markup {
    if old == new {
        return html! { p.same { (language.t("The content is the same, byte for byte.", "内容完全相同。")) } };
    }
    let deadline = Instant::now() + SEARCH_TIMEOUT;
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old, new);
    let hunks = diff.grouped_ops(CONTEXT_LINES);
    // Each kind of line has its own bound, or what is removed could crowd out all that is added.
    let [mut kept, mut removed, mut added] = [0usize; 3];
    let mut has_room = |tag| {
        let count = match tag {
            ChangeTag::Equal => &mut kept,
            ChangeTag::Delete => &mut removed,
            ChangeTag::Insert => &mut added,
        };
        *count += 1;
        *count <= ROWS_OF_A_KIND_MAX
    };
    let rows = html! {
        @for (index, hunk) in hunks.iter().enumerate() {
            @if index > 0 && has_room(ChangeTag::Equal) { tr.gap { td colspan="4" { "⋯" } } }
            @for change in hunk.iter().flat_map(|step| diff.iter_inline_changes_deadline(step, Some(deadline))) {
                @if has_room(change.tag()) { (row(language, &change)) }
            }
        }
    };
    let [removed, added] = [removed, added].map(|count| count.saturating_sub(ROWS_OF_A_KIND_MAX));
    html! {
        @if removed + added > 0 {
            p.sides.warm { (language.t(
                format!("This diff is cut. Lines that it leaves out: {removed} removed, {added} added."),
                format!("差异过长，另有 {removed} 行删除和 {added} 行新增未显示。"),
            )) }
        }
        table.diff { (rows) }
    }
}

/// A carriage return or a byte order mark shows, as it may be all that differs.
fn row(language: Language, change: &InlineChange<str>) -> Markup {
    let (class, sign) = match change.tag() {
        ChangeTag::Equal => ("kept", ""),
        ChangeTag::Delete => ("removed", "−"),
        ChangeTag::Insert => ("added", "+"),
    };
    let is_changed = change.tag() != ChangeTag::Equal;
    let shown = |text: &str| match is_changed {
        true => text.replace('\n', "").replace('\r', "␍").replace('\u{feff}', "⟨BOM⟩").replace('\0', "␀"),
        false => text.replace(['\r', '\n'], ""),
    };
    html! {
        tr class=(class) {
            @for index in [change.old_index(), change.new_index()] {
                td.place { @if let Some(index) = index { (index + 1) } }
            }
            td.sign { (sign) }
            td {
                @for (is_new, text) in change.values() {
                    @if *is_new { mark { (shown(text)) } } @else { (shown(text)) }
                }
                @if is_changed && change.missing_newline() {
                    span.unended title=(language.t("No line end", "末尾无换行")) { "∎" }
                }
            }
        }
    }
}
