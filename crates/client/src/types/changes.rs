//! What is written. In each, `author` counts as it does in `src_user`, and `message` says why.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Audience, Origin, TypeName, bounded, yes};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRelease {
    #[serde(deserialize_with = "bounded")]
    pub changes: Vec<NewChange>,
    #[serde(default)]
    pub message: String,
    /// With a login, it is noted in brackets after the user.
    #[serde(default)]
    pub author: String,
    /// Whether to check the syntax.
    #[serde(default = "yes")]
    #[schema(default = true)]
    pub validate: bool,
    /// Check all, and change nothing. The right to read the configs is enough for that.
    #[serde(default)]
    pub dry_run: bool,
}

/// It has either `content` or `remove`, and at most one condition.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewChange {
    /// `namespace/group/dataId`.
    #[schema(examples("public/DEFAULT_GROUP/app.yaml"))]
    pub key: String,
    #[schema(examples("port: 8080\n"))]
    pub content: Option<String>,
    /// By default that of the stored config, or else that of the data id's extension.
    pub r#type: Option<TypeName>,
    /// The config must exist.
    #[serde(default)]
    pub remove: bool,
    pub if_revision: Option<u64>,
    pub if_md5: Option<String>,
    #[serde(default)]
    pub if_absent: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Written {
    /// Null for a dry run.
    pub revision: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
}

/// It runs on, so its clients do not get the change to this config.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Variant {
    pub key: String,
    pub name: String,
}

/// It has either `key` or `release`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRollback {
    #[schema(examples("public/DEFAULT_GROUP/app.yaml"))]
    pub key: Option<String>,
    /// The version that `key` gets back. By default the one before its last change.
    pub revision: Option<u64>,
    /// The revision to undo.
    pub release: Option<u64>,
    /// Undo it even where a config has had other content since.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub author: String,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RolledBack {
    /// Null for a dry run.
    pub revision: Option<u64>,
    pub changes: Vec<Reversal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Reversal {
    pub key: String,
    /// The revision of the version that it gets back, or null if it is removed.
    pub restored: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCanary {
    #[schema(examples("public/DEFAULT_GROUP/app.yaml"))]
    pub key: String,
    #[schema(examples("port: 8081\n"))]
    pub content: String,
    /// By default that of the base content.
    pub r#type: Option<TypeName>,
    pub audience: Audience,
    /// At most one of these three may be given. Each is a condition on the base content.
    pub if_revision: Option<u64>,
    pub if_md5: Option<String>,
    #[serde(default)]
    pub if_absent: bool,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub author: String,
    #[serde(default = "yes")]
    #[schema(default = true)]
    pub validate: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CanaryStep {
    #[schema(examples("public/DEFAULT_GROUP/app.yaml"))]
    pub key: String,
    /// For widening: who is let in besides.
    pub audience: Option<Audience>,
    /// For promoting: go on even if the base content or its type has changed since the start.
    #[serde(default)]
    pub force: bool,
    /// The revision that the canary must be at.
    pub if_revision: Option<u64>,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub author: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Steered {
    pub revision: u64,
    /// Null once the canary has ended.
    pub audience: Option<Audience>,
    /// For a start: the base version that a promotion will replace, if the caller may read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<LastChange>,
}

/// Who last changed a config, when and why.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct LastChange {
    pub revision: u64,
    #[serde(flatten)]
    pub origin: Origin,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub written: Vec<String>,
    pub skipped: Vec<String>,
    /// The entries that a file manager or an editor has left in the archive.
    pub ignored: Vec<String>,
}
