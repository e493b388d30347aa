//! Applying a folder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LastChange, TypeName, bounded, yes};

/// A folder, as far as it is to be applied.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    /// The name under which it owns configs. With none, it is recognised by its files.
    pub name: Option<String>,
    #[serde(deserialize_with = "bounded")]
    pub files: Vec<File>,
    /// The keys of its files that are outside the scope. They only help to recognise it.
    #[serde(default, deserialize_with = "bounded")]
    pub other_keys: Vec<String>,
    /// The versions that were pulled into it. Each is the base of its file, unless a later one was applied.
    #[serde(default, deserialize_with = "bounded")]
    pub pulled: Vec<PulledVersion>,
    /// Only a config in one of these namespaces can be pruned.
    #[serde(default, deserialize_with = "bounded")]
    pub namespaces: Vec<String>,
    /// Nor can one whose group or data id does not match these two, where `*` stands for any text.
    pub group: Option<String>,
    pub data_id: Option<String>,
    /// Remove the configs that the folder owns and has no file for.
    #[serde(default)]
    pub prune: bool,
    /// Undo the changes of others, and allow a mass removal.
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[schema(examples("public/DEFAULT_GROUP/app.yaml"))]
    pub key: String,
    /// That of its content.
    #[schema(examples("0cc175b9c0f1b6a831c399e269772661"))]
    pub md5: String,
    /// It is needed only to apply a change whose plan says `takes_content`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// These three are left alone unless the folder states them, or stated them when it was last applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<TypeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PulledVersion {
    pub key: String,
    pub revision: u64,
    pub md5: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FolderRelease {
    pub folder: Folder,
    /// The `id` of the plan that was reviewed. If the plan has become another, nothing is published.
    pub if_plan: Option<String>,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub author: String,
    #[serde(default = "yes")]
    #[schema(default = true)]
    pub validate: bool,
    /// Check all, and change nothing. The right to read the configs is enough for that.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FolderPlan {
    pub id: String,
    /// The folder's name, or the default one that it has.
    pub owner: String,
    pub changes: Vec<PlannedChange>,
    /// How many files equal their configs.
    pub unchanged: usize,
    /// How many configs the folder comes to own without changing them.
    pub adopted: usize,
    /// Up to 1,000 of each kind.
    pub notices: Vec<PlanNotice>,
    pub notices_omitted: usize,
    /// Why it would be refused without `force`, or null.
    pub needs_force: Option<String>,
    /// Whether the caller may write all that it changes.
    pub permitted: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlannedChange {
    pub key: String,
    /// The revision of the config that it replaces or removes, or null if it creates one.
    pub previous: Option<u64>,
    pub removed: bool,
    /// Whether it publishes the content of the file.
    pub takes_content: bool,
    /// Each change of the type, the description or the application, in words.
    pub metadata: Vec<String>,
}

/// A config that differs from the folder, and is not simply published.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlanNotice {
    pub key: String,
    pub kind: NoticeKind,
    /// All of it in a sentence.
    pub text: String,
    pub last_change: Option<LastChange>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// Both the folder and someone else have changed it.
    Conflict,
    /// `force` undoes a change of someone else.
    Overridden,
    /// Someone else has changed it, and that stands.
    Drift,
    /// The folder owns it and has no file for it, and `prune` is off.
    NoFile,
    /// The folder owns it, and `namespaces` lacks its namespace.
    NoNamespace,
    /// The folder gives it up, and another one owns it too.
    Shared,
    /// `prune` leaves it, as the folder does not own it.
    Unowned,
}
