//! Checks that content is well formed for its type, and locates the first error by line and column.
//!
//! Use [`check_publication`] before a publish, or [`check_syntax`] for any text. The checks never expand an
//! alias or an entity, open a file, or rewrite the content, and their depth and memory are bounded. JSON and
//! YAML are checked as Spring's parsers, Jackson and SnakeYAML, would read them.

mod diagnostic;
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

use model::ValidationError;
use model::config::{ConfigKey, ConfigType, Publication, SyntaxError};

use crate::diagnostic::Diagnostic;

/// Checks content that is about to be published under `key`, unless it is encrypted. Returns a warning, if
/// there is one. Large content takes long, so call this from a blocking thread.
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

/// Checks `text`. Valid content may come with a warning about something that only some applications can read.
pub fn check_syntax(syntax: ConfigType, text: &str) -> Result<Option<SyntaxError>, SyntaxError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let checked = match syntax {
        ConfigType::Text | ConfigType::Html => Ok(None),
        ConfigType::Json => placeholders::check_with_masks(text, json::check).map(|bare| {
            bare.map(|at| {
                Diagnostic::new(at, "Jackson, and so Spring, reads a placeholder only within quotes")
            })
        }),
        ConfigType::Yaml => yaml::check(text),
        ConfigType::Toml => placeholders::check_with_masks(text, toml::check).map(|_| None),
        ConfigType::Xml => xml::check(text).map(|()| None),
        ConfigType::Properties => properties::check(text).map(|()| None),
    };
    match checked {
        Ok(warning) => Ok(warning.map(|warning| warning.locate(syntax, text))),
        Err(error) => Err(hints::explain(error, syntax, text).locate(syntax, text)),
    }
}
