use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, check_length};
use super::{Config, ConfigKey, ConfigType, Content, DetailsPatch, Md5};

const AUTHOR_CHARS_MAX: usize = 128;
const MESSAGE_CHARS_MAX: usize = 1024;
const ENCRYPTED_DATA_KEY_CHARS_MAX: usize = 1024;

/// What a log entry asks of the state machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Write(Write),
}

/// Operations that take effect together, at one revision, if all their conditions hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    pub origin: Origin,
    pub operations: Vec<Operation>,
}

/// Who made a write, from where, when and why.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub author: String,
    pub address: String,
    /// Unix time on the node that took the request. It is shown, and orders nothing.
    pub time_ms: u64,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub key: ConfigKey,
    pub condition: Condition,
    pub action: Action,
}

/// What must be true of a config before the write.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Always,
    OneOf(Vec<Expected>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expected {
    Absent,
    Md5(Md5),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Publish(Box<Publication>),
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    pub content: Content,
    pub config_type: ConfigType,
    pub encrypted_data_key: String,
    pub details: DetailsPatch,
}

impl Write {
    /// Checks the limits that the field types do not. Apply never calls this, so a log written
    /// under other limits still replays.
    pub fn check(&self) -> Result<(), Invalid> {
        check_length("the author", &self.origin.author, AUTHOR_CHARS_MAX)?;
        check_length("the message", &self.origin.message, MESSAGE_CHARS_MAX)?;
        self.operations.iter().try_for_each(|operation| match &operation.action {
            Action::Publish(publication) => publication.check(),
            Action::Remove => Ok(()),
        })
    }
}

impl Publication {
    fn check(&self) -> Result<(), Invalid> {
        let field = "encryptedDataKey";
        check_length(field, &self.encrypted_data_key, ENCRYPTED_DATA_KEY_CHARS_MAX)?;
        // HTTP clients get it back in a header.
        if let Some(found) = self.encrypted_data_key.chars().find(|c| c.is_control()) {
            return Err(Invalid::ControlCharacter { field, found });
        }
        self.details.check()
    }
}

impl Condition {
    pub(super) fn holds_for(&self, stored: Option<&Config>) -> bool {
        match self {
            Self::Always => true,
            Self::OneOf(choices) => choices.iter().any(|expected| match expected {
                Expected::Absent => stored.is_none(),
                Expected::Md5(md5) => stored.is_some_and(|config| config.md5 == *md5),
            }),
        }
    }
}

#[cfg(test)]
impl Operation {
    pub fn publish(data_id: &str, text: &str) -> Self {
        Self {
            action: Action::Publish(Box::new(Publication {
                content: Content::new(text.into()).unwrap(),
                config_type: ConfigType::Text,
                encrypted_data_key: String::new(),
                details: DetailsPatch::default(),
            })),
            ..Self::remove(data_id)
        }
    }

    pub fn remove(data_id: &str) -> Self {
        Self {
            key: ConfigKey::new("", "G", data_id).unwrap(),
            condition: Condition::Always,
            action: Action::Remove,
        }
    }

    pub fn expecting(self, expected: Expected) -> Self {
        Self { condition: Condition::OneOf(vec![expected]), ..self }
    }
}
