//! A plan's notes on the configs that differ from their folder and are not simply published.

use std::fmt;

use itertools::Itertools;
use model::Revision;
use model::config::{ConfigKey, Field, Origin, OwnerName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NoticeKind {
    /// Both the folder and someone else have changed the config.
    Conflict,
    /// The plan is forced, and undoes a change of someone else.
    Overridden,
    /// Someone else has changed the config, and that change is kept.
    Drift,
    /// The folder owns the config and has no file for it, and the plan does not prune.
    NoFile,
    /// The folder owns the config, and has no folder for its namespace.
    NoNamespace,
    /// The folder releases the config, which stays because another folder owns it too.
    Shared,
    /// The plan prunes, and leaves this config because the folder does not own it.
    Unowned,
}

#[derive(Debug, Clone)]
pub struct PlanNotice {
    pub key: ConfigKey,
    pub kind: NoticeKind,
    /// The fields in which the config differs from the folder.
    pub fields: Vec<Field>,
    pub is_removed: bool,
    pub has_file: bool,
    /// Whether the folder has applied or pulled the config before.
    pub has_base: bool,
    pub other_owner: Option<OwnerName>,
    pub last_change: Option<(Revision, Origin)>,
}

/// Why a plan can be applied only with force.
#[derive(Debug, thiserror::Error)]
pub enum NeedsForce {
    #[error(
        "the folder conflicts with the cluster in {count} of its configs; commit your files, pull those configs with --force and merge them, or force this{}. The first is {first}",
        .mass_removal.map(|count| format!(", which would also remove {count} configs")).unwrap_or_default()
    )]
    Conflicts { count: usize, first: Box<PlanNotice>, mass_removal: Option<usize> },
    #[error(
        "it would remove {removed} of the {owned} configs that the folder owns there; check that the folder is complete, and then force it"
    )]
    MassRemoval { removed: usize, owned: usize },
}

impl fmt::Display for PlanNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.key)?;
        let fields = self.fields.iter().map(|field| field.name()).join(" and ");
        match (self.kind, &self.other_owner) {
            (NoticeKind::NoFile, _) => return f.write_str("it has no file, and stays unless you prune"),
            (NoticeKind::NoNamespace, _) => {
                return f
                    .write_str("its namespace has no folder; to prune it, make one with a .gitkeep in it");
            }
            (NoticeKind::Unowned, _) => {
                return f.write_str("it has no file, and stays as this folder does not own it");
            }
            (_, Some(other)) => {
                return write!(
                    f,
                    "it has no file, and stays as the folder {other} owns it too; if that is gone, remove it with raftconf rm"
                );
            }
            _ if self.is_removed => f.write_str("it was removed")?,
            _ if !self.has_base => write!(
                f,
                "this folder has never applied or pulled it, and differs in its {fields}. It was published"
            )?,
            _ if !self.has_file => {
                write!(f, "its file is gone, and someone has changed its {fields}. It was last published")?
            }
            _ => write!(f, "someone has changed its {fields}. It was last published")?,
        }
        let Some((revision, origin @ Origin { author, address, message, .. })) = &self.last_change else {
            return Ok(());
        };
        let who = if author.is_empty() { address } else { author };
        write!(f, " by {who} on {:.0} at revision {revision}", origin.time())?;
        if message.is_empty() {
            f.write_str(", with no message")
        } else {
            write!(f, ", saying \"{message}\"")
        }
    }
}
