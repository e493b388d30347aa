use std::fmt;

use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, check_length};
use super::{Md5, Origin};

/// Orders all writes and never repeats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Revision(pub u64);

/// Names one change: the write that made it, and its place within that write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    pub revision: Revision,
    pub position: u32,
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Version {
    /// More than any write has operations.
    const POSITIONS: u64 = 1_000_000;

    /// Both parts as one number, in the same order.
    pub fn number(self) -> u64 {
        self.revision.0 * Self::POSITIONS + u64::from(self.position)
    }

    pub fn from_number(number: u64) -> Self {
        Self { revision: Revision(number / Self::POSITIONS), position: (number % Self::POSITIONS) as u32 }
    }
}

/// Stays with a config from its creation to its removal, and is never used again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConfigId(pub u64);

/// Everything about a config but its content, which is kept under its `version`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    pub id: ConfigId,
    pub created_ms: u64,
    pub version: Version,
    pub origin: Origin,
    pub md5: Md5,
    pub bytes: u64,
    pub config_type: ConfigType,
    /// Opaque. Clients that encrypt content keep their wrapped key here.
    pub encrypted_data_key: String,
    pub details: Details,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigType {
    #[default]
    Text,
    Json,
    Xml,
    Yaml,
    Html,
    Properties,
    Toml,
}

impl ConfigType {
    pub const ALL: [Self; 7] =
        [Self::Text, Self::Json, Self::Xml, Self::Yaml, Self::Html, Self::Properties, Self::Toml];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    /// The type that the end of a data id suggests.
    pub fn from_extension(data_id: &str) -> Self {
        match data_id.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("yml") => Self::Yaml,
            Some("htm") => Self::Html,
            extension => extension.and_then(Self::from_name).unwrap_or_default(),
        }
    }

    /// Most SDKs publish with no type, and applications parse by the end of the data id. So that decides
    /// the syntax of plain text.
    pub fn or_extension(self, data_id: &str) -> Self {
        if self == Self::Text { Self::from_extension(data_id) } else { self }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Xml => "xml",
            Self::Yaml => "yaml",
            Self::Html => "html",
            Self::Properties => "properties",
            Self::Toml => "toml",
        }
    }
}

/// What people note about a config.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    pub app_name: String,
    pub tags: Vec<String>,
    pub description: String,
    pub usage: String,
    pub effect: String,
    pub schema: String,
}

/// New [`Details`], where `None` keeps the stored value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DetailsPatch {
    pub app_name: Option<String>,
    pub tags: Option<Vec<String>>,
    pub description: Option<String>,
    pub usage: Option<String>,
    pub effect: Option<String>,
    pub schema: Option<String>,
}

impl From<Details> for DetailsPatch {
    fn from(details: Details) -> Self {
        Self {
            app_name: Some(details.app_name),
            tags: Some(details.tags),
            description: Some(details.description),
            usage: Some(details.usage),
            effect: Some(details.effect),
            schema: Some(details.schema),
        }
    }
}

impl DetailsPatch {
    pub const TAGS_MAX: usize = 5;
    const TAG_CHARS_MAX: usize = 64;

    pub(super) fn check(&self) -> Result<(), Invalid> {
        for (field, text, chars_max) in [
            ("appName", &self.app_name, 128),
            ("desc", &self.description, 128),
            ("use", &self.usage, 32),
            ("effect", &self.effect, 32),
            ("schema", &self.schema, 32_768),
        ] {
            check_length(field, text.as_deref().unwrap_or_default(), chars_max)?;
        }
        let tags = self.tags.as_deref().unwrap_or_default();
        if tags.len() > Self::TAGS_MAX {
            return Err(Invalid::TooMany { what: "tags", count: tags.len(), limit: Self::TAGS_MAX });
        }
        tags.iter().try_for_each(|tag| check_length("a tag", tag, Self::TAG_CHARS_MAX))
    }

    pub(super) fn over(self, stored: Details) -> Details {
        Details {
            app_name: self.app_name.unwrap_or(stored.app_name),
            tags: self.tags.unwrap_or(stored.tags),
            description: self.description.unwrap_or(stored.description),
            usage: self.usage.unwrap_or(stored.usage),
            effect: self.effect.unwrap_or(stored.effect),
            schema: self.schema.unwrap_or(stored.schema),
        }
    }
}
