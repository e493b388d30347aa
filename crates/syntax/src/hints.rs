//! Clearer messages for common mistakes that the parsers report misleadingly.

use model::config::ConfigType;

use super::diagnostic::{Diagnostic, line_starts};

const NO_BREAK_SPACE: char = '\u{a0}';

pub(super) fn explain(error: Diagnostic, syntax: ConfigType, text: &str) -> Diagnostic {
    if ![ConfigType::Json, ConfigType::Yaml, ConfigType::Toml].contains(&syntax) {
        return error;
    }
    let at = text.floor_char_boundary(error.offset);
    let start = line_starts(text).take_while(|&start| start <= at).last().unwrap_or(0);
    let end = text[at..].find(['\n', '\r']).map_or(text.len(), |length| at + length);
    let space = match syntax {
        // YAML treats a no-break space as a letter, so the error may come only on the next line.
        ConfigType::Yaml => misplaced_space(text, text[..start].trim_end().rfind('\n').unwrap_or(0), end),
        _ => text[at..].starts_with(NO_BREAK_SPACE).then_some(at),
    };
    if let Some(space) = space {
        Diagnostic::new(space, "a no-break space, as copied from a web page; type a plain space instead")
    } else if is_maven_placeholder(&text[at..end]) {
        Diagnostic::new(at, "Maven fills in @name@ only in the files that it packs; write the value itself")
    } else if syntax == ConfigType::Yaml && is_in_placeholder(&text[start..at], &text[at..end]) {
        Diagnostic::new(at, "YAML reads the braces or the colon of this placeholder; put the value in quotes")
    } else {
        error
    }
}

/// Finds a no-break space where YAML needs a plain one: in the indentation, or after a colon or a dash.
fn misplaced_space(text: &str, start: usize, end: usize) -> Option<usize> {
    let mut spaces = text[start..end].match_indices(NO_BREAK_SPACE).map(|(at, _)| start + at);
    spaces.find(|&at| {
        let before = text[..at].trim_end_matches(' ');
        text[..at].ends_with([':', '-']) || before.is_empty() || before.ends_with(['\n', '\r'])
    })
}

fn is_maven_placeholder(rest: &str) -> bool {
    let name = rest.strip_prefix('@').and_then(|rest| rest.split_once('@'));
    name.is_some_and(|(name, _)| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    })
}

fn is_in_placeholder(before: &str, rest: &str) -> bool {
    (before.ends_with('$') && rest.starts_with('{'))
        || before.rsplit_once("${").is_some_and(|(_, inside)| !inside.contains(['}', '"', '\'']))
}
