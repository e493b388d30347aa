//! Content with line numbers and syntax highlighting. Highlighting matches patterns in each line and does not
//! parse the content.

use std::sync::LazyLock;

use base::blocking;
use maud::{Markup, html};
use model::config::{ConfigType, Content};
use regex::Regex;
use similar::DiffableStr;

use crate::console::context::RequestContext;

/// Beyond these limits, a page has so many elements that a browser becomes slow.
const HIGHLIGHTED_BYTES_MAX: usize = 256 << 10;
const NUMBERED_BYTES_MAX: usize = 1 << 20;
const NUMBERED_LINES_MAX: usize = 20_000;
const LINE_BYTES_MAX: usize = 2000;

/// The names of the patterns' capture groups, which are also CSS classes.
const KINDS: [&str; 5] = ["comment", "name", "text", "literal", "hole"];

const PLACEHOLDER: &str = r"(?<hole>\$\{[^}]*\})";
const QUOTED: &str = r#"(?:"(?:[^"\\]|\\.)*"|'[^']*')"#;
const LITERAL: &str = r"(?:-?[0-9]+(?:\.[0-9]+)?|true|false|null)";

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        format!(r"(?<name>{QUOTED})\s*:|(?<text>{QUOTED})|{PLACEHOLDER}|(?<literal>{LITERAL})"),
        format!(
            r#"(?:^|\s)(?<comment>#.*)|^[\s-]*(?<name>{QUOTED}|[^\s#"'\[{{][^:#]*):(?:\s|$)|(?<text>{QUOTED})|{PLACEHOLDER}|(?:^|\s)(?<literal>{LITERAL})\s*$"#
        ),
        format!(r"(?<comment>#.*)|^\s*(?<name>\[[^=]*\]|[^=#]+=)|(?<text>{QUOTED})|{PLACEHOLDER}|(?<literal>{LITERAL})"),
        format!(r"^\s*(?<comment>[#!].*)|^\s*(?<name>[^=:\s]+)|{PLACEHOLDER}"),
        format!(r"(?<comment><!--.*?(?:-->|$))|(?<name></?[^\s<>/]+|/?>)|=(?<text>{QUOTED})|{PLACEHOLDER}"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the patterns are valid"))
});

pub async fn code(cx: &RequestContext, content: &Content, syntax: ConfigType) -> Markup {
    let text = content.as_str();
    if text.len() > NUMBERED_BYTES_MAX || text.matches(['\r', '\n']).nth(NUMBERED_LINES_MAX).is_some() {
        return html! { pre.code.plain tabindex="0" { code { (cx.long_texts.show(text)) } } };
    }
    let text = text.to_owned();
    blocking::sized(text.len() * 16, move || render(&text, syntax)).await
}

fn render(text: &str, syntax: ConfigType) -> Markup {
    let [json, yaml, toml, properties, markup] = &*PATTERNS;
    let pattern = match syntax {
        _ if text.len() > HIGHLIGHTED_BYTES_MAX => None,
        ConfigType::Json => Some(json),
        ConfigType::Yaml => Some(yaml),
        ConfigType::Toml => Some(toml),
        ConfigType::Properties => Some(properties),
        ConfigType::Xml | ConfigType::Html => Some(markup),
        ConfigType::Text => None,
    };
    html! {
        pre.code tabindex="0" { code { @for line in text.tokenize_lines() {
            span.line { (highlight(line.trim_end_matches(['\r', '\n']), pattern)) "\n" }
        } } }
    }
}

fn highlight(line: &str, pattern: Option<&Regex>) -> Markup {
    let found = pattern
        .filter(|_| line.len() <= LINE_BYTES_MAX)
        .into_iter()
        .flat_map(|pattern| pattern.captures_iter(line));
    let words =
        found.filter_map(|groups| KINDS.into_iter().find_map(|kind| Some((kind, groups.name(kind)?))));
    let mut end = 0;
    html! {
        @for (kind, word) in words {
            (&line[std::mem::replace(&mut end, word.end())..word.start()])
            span class=(kind) { (word.as_str()) }
        }
        (&line[end..])
    }
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn names_are_highlighted_in_each_syntax() {
        for (syntax, text, name) in [
            (ConfigType::Json, r#"{"a": "b"}"#, "&quot;a&quot;"),
            (ConfigType::Yaml, "  - url: http://h:1 # c", "url"),
            (ConfigType::Toml, "[t]", "[t]"),
            (ConfigType::Properties, "a.b=c", "a.b"),
            (ConfigType::Xml, "<a b='c'>", "&lt;a"),
        ] {
            let shown = render(text, syntax).into_string();
            assert!(shown.contains(&format!(r#"<span class="name">{name}</span>"#)), "{shown}");
        }
    }

    #[test]
    fn fuzzed_lines_keep_their_text_and_gain_no_markup() {
        let spans = Regex::new(r#"<span class="[a-z]+">|</span>"#).unwrap();
        fuzz::run_on_text(
            &[r#"- a: "<b>" # ${c}"#, r#"{"名": [1.5, '<script>']}"#, "<a b='c'><!-- d"],
            |line| {
                for pattern in &*PATTERNS {
                    assert_eq!(
                        spans.replace_all(&highlight(line, Some(pattern)).into_string(), ""),
                        html! { (line) }.into_string()
                    );
                }
            },
        );
    }
}
