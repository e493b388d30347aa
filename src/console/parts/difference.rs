use std::time::{Duration, Instant};

use maud::{Markup, html};
use similar::{ChangeTag, InlineChange, TextDiff};

use crate::blocking;
use crate::console::language::Language;

const CONTEXT_LINES: usize = 3;
const ROWS_MAX: usize = 5000;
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
    // `None` stands between two hunks.
    let mut rows = hunks
        .iter()
        .flat_map(|hunk| {
            let changes =
                hunk.iter().flat_map(|step| diff.iter_inline_changes_deadline(step, Some(deadline)));
            [None].into_iter().chain(changes.map(Some))
        })
        .skip(1);
    html! {
        table.diff {
            @for change in rows.by_ref().take(ROWS_MAX) {
                @match change {
                    Some(change) => (row(language, &change)),
                    None => tr.gap { td colspan="4" { "⋯" } },
                }
            }
        }
        @if rows.next().is_some() {
            p.same { (language.t("More lines differ than are shown here.", "还有更多差异未显示。")) }
        }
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
