//! Checks that content is well formed for its type. Nothing is expanded, opened or rewritten.
//!
//! For JSON and YAML the judges are the parsers of Spring applications, Jackson and SnakeYAML.

mod hints;
mod json;
mod placeholders;
mod properties;
#[cfg(test)]
mod tests;
mod toml;
mod xml;
mod yaml;
mod yaml_spacing;

use std::fmt::Display;

use model::ValidationError;
use model::config::{ConfigKey, ConfigType, Publication, SyntaxError};

/// What serde_json allows, and so what the other formats are held to.
const DEPTH_MAX: usize = 127;
const CAUSE_CHARS_MAX: usize = 200;

/// Checks what is about to be published under `key`, unless it is encrypted. Returns a warning, if there
/// is one. It may keep a core busy for long.
pub fn check_publication(
    key: &ConfigKey,
    publication: &Publication,
) -> Result<Option<SyntaxError>, ValidationError> {
    let is_encrypted =
        !publication.encrypted_data_key.is_empty() || key.data_id().starts_with(ConfigKey::CIPHER_PREFIX);
    let syntax =
        if is_encrypted { ConfigType::Text } else { publication.config_type.or_extension(key.data_id()) };
    check_syntax(syntax, publication.content.as_str())
        .map_err(|error| ValidationError::Syntax(key.to_string(), error))
}

/// Content that passes may come with a warning, of something that only some applications can read.
pub fn check_syntax(syntax: ConfigType, text: &str) -> Result<Option<SyntaxError>, SyntaxError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let checked = match syntax {
        ConfigType::Text | ConfigType::Html => Ok(None),
        ConfigType::Json => placeholders::tolerate(text, json::check).map(|bare| {
            bare.map(|at| Fault::new(at, "Jackson, and so Spring, reads a placeholder only within quotes"))
        }),
        ConfigType::Yaml => yaml::check(text),
        ConfigType::Toml => placeholders::tolerate(text, toml::check).map(|_| None),
        ConfigType::Xml => xml::check(text).map(|()| None),
        ConfigType::Properties => properties::check(text).map(|()| None),
    };
    match checked {
        Ok(warning) => Ok(warning.map(|fault| fault.locate(syntax, text))),
        Err(fault) => Err(hints::explain(fault, syntax, text).locate(syntax, text)),
    }
}

/// A mistake at an offset in bytes.
struct Fault {
    offset: usize,
    cause: String,
}

impl Fault {
    fn new(offset: usize, cause: impl Display) -> Self {
        Self { offset, cause: cause.to_string() }
    }

    fn too_deep(offset: usize) -> Self {
        Self::new(offset, format_args!("nested more than {DEPTH_MAX} levels deep"))
    }

    fn locate(self, syntax: ConfigType, text: &str) -> SyntaxError {
        let offset = text.floor_char_boundary(self.offset);
        let (start, line) =
            line_starts(text).take_while(|&start| start <= offset).zip(1..).last().unwrap_or((0, 1));
        let column = text[start..offset].trim_end_matches('\r').chars().count() + 1;
        // Parsers quote the character that they did not expect, which may be a line end.
        let mut cause = String::new();
        for character in self.cause.chars().take(CAUSE_CHARS_MAX) {
            if character.is_control() {
                cause.extend(character.escape_default());
            } else {
                cause.push(character);
            }
        }
        SyntaxError { syntax, line, column, cause }
    }
}

/// Where each line begins, after LF, CRLF or a lone CR.
fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let ends = text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
    std::iter::once(0).chain(ends.map(|(at, _)| at + 1))
}

/// Where a line begins for a parser that counts only LF, and counts from 1.
fn start_of_row(text: &str, row: usize) -> usize {
    text.split_inclusive('\n').take(row.saturating_sub(1)).map(str::len).sum()
}
