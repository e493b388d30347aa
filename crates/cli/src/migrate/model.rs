//! What is carried. Names are not checked: the target says which it takes.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use model::config::{ConfigType, Md5, NamespaceId};

pub const DATA_KEY: &str = "encryptedDataKey";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
#[derive(Clone)]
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

    /// The names of what `copy` has otherwise. A server that tells no data key keeps none.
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

    /// Stands for its content and its fields.
    pub fn fingerprint(&self) -> Md5 {
        Md5::of(format!("{} {:?}", self.md5(), self.fields).as_bytes())
    }

    /// Whether the server has told nothing of what people note about it.
    pub fn is_bare(&self) -> bool {
        !self.fields.contains_key("desc")
    }

    /// With only what clients need.
    pub fn without_notes(&self) -> Self {
        let mut fields = self.fields.clone();
        fields.retain(|name, _| ["type", DATA_KEY].contains(name));
        Self { content: self.content.clone(), fields, author: String::new(), stated_md5: None }
    }

    /// Whether an encryption plugin of the server has given plain text in place of what is stored.
    pub fn was_decrypted(&self) -> bool {
        !self.field(DATA_KEY).is_empty() && self.stated_md5.is_some_and(|stated| stated != self.md5())
    }
}

/// A field by its name in a v1 publish, in a form in which two sources compare equal.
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

/// The rows of the three tables of Nacos.
#[derive(Clone, Default)]
pub struct Accounts {
    /// With the hash of each password. A user who is marked as disabled has none.
    pub users: BTreeMap<String, Option<String>>,
    /// A role and a user.
    pub bindings: Vec<[String; 2]>,
    /// A role, a resource and an action.
    pub grants: Vec<[String; 3]>,
    /// From Nacos 3 on, `public` in a resource is the default namespace. Before, it matches nothing.
    /// `None` if the source does not show which it is.
    pub names_default_public: Option<bool>,
}

pub enum Beta {
    Running(Version),
    None,
    /// The server has no betas, and would take one for the config itself.
    Unsupported,
}
