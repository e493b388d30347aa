//! The data that a migration copies. Names are not validated here: the target decides which it accepts.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use model::config::{ConfigType, Md5, NamespaceId};

pub const DATA_KEY: &str = "encryptedDataKey";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The default namespace is spelled `public`.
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
#[derive(Clone)]
pub struct Version {
    pub content: String,
    /// The md5 that the server reports. It is that of the ciphertext if the server decrypts the content.
    pub stated_md5: Option<Md5>,
    /// The metadata, by parameter name in a v1 publish. Fields that the server does not return are absent.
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

    /// The names of the fields in which `copy` differs. A server that returns no data key has not stored one.
    pub fn differences(&self, copy: &Self) -> Vec<&'static str> {
        let fields = self.fields.iter().filter(|(name, value)| match copy.fields.get(*name) {
            Some(copied) => copied != *value,
            None => **name == DATA_KEY && !value.is_empty(),
        });
        (self.content != copy.content)
            .then_some("content")
            .into_iter()
            .chain(fields.map(|(name, _)| *name))
            .collect()
    }

    /// A hash of the content and the fields.
    pub fn fingerprint(&self) -> Md5 {
        Md5::of(format!("{} {:?}", self.md5(), self.fields).as_bytes())
    }

    /// Whether the server returned no descriptive metadata.
    pub fn is_bare(&self) -> bool {
        !self.fields.contains_key("desc")
    }

    /// A copy with only what clients need: the content, the type and the data key.
    pub fn without_metadata(&self) -> Self {
        let mut fields = self.fields.clone();
        fields.retain(|name, _| ["type", DATA_KEY].contains(name));
        Self { content: self.content.clone(), fields, author: String::new(), stated_md5: None }
    }

    /// Whether the server's encryption plugin returned plain text instead of the stored content.
    pub fn was_decrypted(&self) -> bool {
        !self.field(DATA_KEY).is_empty() && self.stated_md5.is_some_and(|stated| stated != self.md5())
    }
}

/// Normalises a field, named as in a v1 publish, so that values from different servers can be compared.
pub fn field(name: &'static str, value: &str) -> (&'static str, String) {
    let items = || value.split(',').map(str::trim).filter(|item| !item.is_empty());
    let value = match name {
        "type" => ConfigType::from_name(&value.to_ascii_lowercase()).unwrap_or_default().name().into(),
        "config_tags" | "betaIps" => items().sorted().dedup().join(","),
        _ if value.trim().is_empty() => String::new(),
        _ => value.into(),
    };
    (name, value)
}

/// The addresses in a beta's rule, as Nacos stores it from 2.5 on.
pub fn addresses_in(gray_rule: &str) -> String {
    let rule: serde_json::Value = serde_json::from_str(gray_rule).unwrap_or_default();
    rule["expr"].as_str().unwrap_or_default().into()
}

/// The rows of the Nacos tables `users`, `roles` and `permissions`.
#[derive(Clone, Default)]
pub struct Accounts {
    /// Each user's password hash, or `None` for a user who is marked as disabled.
    pub users: BTreeMap<String, Option<String>>,
    /// A role and a user.
    pub bindings: Vec<[String; 2]>,
    /// A role, a resource and an action.
    pub grants: Vec<[String; 3]>,
    /// Whether `public` in a resource means the default namespace, as it does from Nacos 3 on. Before that it
    /// matches nothing. `None` if the source's version is unknown.
    pub public_is_default: Option<bool>,
}

pub enum Beta {
    Running(Version),
    None,
    /// The server does not support betas, and would publish one as the base content.
    Unsupported,
}
