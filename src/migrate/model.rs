//! What is carried. Names are not checked: the target says which it takes.

use std::collections::BTreeMap;
use std::fmt;

use crate::domain::{Md5, NamespaceId};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The default one is `public`.
    pub namespace: String,
    pub group: String,
    pub data_id: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.group, self.data_id)
    }
}

pub fn namespace_id(spelled: &str) -> &str {
    if spelled.is_empty() { NamespaceId::DEFAULT } else { spelled }
}

/// A config or its beta.
pub struct Version {
    pub content: String,
    /// As the server gives it. It is that of other content if the server decrypts.
    pub stated_md5: Option<Md5>,
    /// By their names in a v1 publish. It lacks those that the server does not tell.
    pub fields: BTreeMap<&'static str, String>,
    pub author: String,
}

impl Version {
    pub fn md5(&self) -> Md5 {
        Md5::of(self.content.as_bytes())
    }

    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.content == other.content
            && self
                .fields
                .iter()
                .all(|(name, value)| other.fields.get(name).is_none_or(|other| other == value))
    }

    /// Whether the server has told nothing of what people note about it.
    pub fn is_bare(&self) -> bool {
        !self.fields.contains_key("desc")
    }

    /// With only what clients need.
    pub fn without_notes(&self) -> Self {
        let mut fields = self.fields.clone();
        fields.retain(|name, _| ["type", "encryptedDataKey"].contains(name));
        Self { content: self.content.clone(), fields, author: String::new(), stated_md5: None }
    }

    /// Whether an encryption plugin of the server has given plain text in place of what is stored.
    pub fn was_decrypted(&self) -> bool {
        !self.field("encryptedDataKey").is_empty()
            && self.stated_md5.is_some_and(|stated| stated != self.md5())
    }
}

pub enum Beta {
    Running(Version),
    None,
    /// The server has no betas, and would take one for the config itself.
    Unsupported,
}
