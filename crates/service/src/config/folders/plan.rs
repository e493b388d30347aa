//! A folder as its client sends it, and what applying it would do.

use std::collections::{BTreeMap, BTreeSet};

use model::Revision;
use model::config::{ConfigKey, Content, FileState, KeyPattern, Md5, NamespaceId, OwnerName};

use crate::config::folders::notice::{NeedsForce, PlanNotice};

/// A folder, as far as it is to be applied.
pub struct FolderRequest {
    /// With none, the folder is recognised by its files.
    pub name: Option<OwnerName>,
    pub files: BTreeMap<ConfigKey, FolderFile>,
    /// The keys of its files that are outside the scope. They only help to recognise it.
    pub other_keys: Vec<ConfigKey>,
    /// The versions that `pull` wrote into it.
    pub pulled: BTreeMap<ConfigKey, (Revision, Md5)>,
    /// Only a config that is within the scope and in one of these namespaces can be pruned.
    pub scope: KeyPattern,
    pub namespaces: BTreeSet<NamespaceId>,
    pub prune: bool,
    pub force: bool,
}

pub struct FolderFile {
    pub state: FileState,
    /// It is needed only where the plan publishes it.
    pub content: Option<Content>,
}

/// What applying a folder would do.
pub struct FolderPlan {
    pub owner: OwnerName,
    pub changes: Vec<PlannedChange>,
    /// The files that equal their configs.
    pub unchanged: usize,
    /// The configs that the folder comes to own without changing them.
    pub adopted: usize,
    /// Up to a bound for each kind.
    pub notices: Vec<PlanNotice>,
    pub notices_omitted: usize,
    /// Why it cannot be applied as it is.
    pub needs_force: Option<NeedsForce>,
    /// Whether the caller may write all that it changes.
    pub is_permitted: bool,
}

impl FolderPlan {
    /// It is the same for two plans exactly if they change the same versions in the same ways.
    pub fn id(&self) -> Md5 {
        let lines = self.changes.iter().map(
            |PlannedChange { key, previous, is_removal, takes_content, metadata }| {
                format!("{key} {previous:?} {is_removal} {takes_content} {metadata:?}\n")
            },
        );
        Md5::of(lines.collect::<String>().as_bytes())
    }
}

pub struct PlannedChange {
    pub key: ConfigKey,
    /// The revision of the config that it replaces or removes.
    pub previous: Option<Revision>,
    pub is_removal: bool,
    /// Whether the content of the file is published, and not only what is stated about it.
    pub takes_content: bool,
    /// Each change of the type, the description or the application, in words.
    pub metadata: Vec<String>,
}
