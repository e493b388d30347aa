//! Applying a folder. Each file is merged three ways: with its config, and with what the folder last applied.

mod notice;
mod planner;
mod recognition;

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

pub use self::notice::{NeedsForce, Notice as PlanNotice, NoticeKind};
use super::releases::{Running, rehearse, right_to_change};
use super::writes::{Validation, check_syntax};
use super::{Note, Obstacle, Service, ServiceError};
use crate::access::Need;
use crate::blocking;
use crate::domain::{
    Caller, ConfigKey, Content, FileState, KeyPattern, Md5, NamespaceId, OwnerName, Revision,
};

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

pub struct ApplyOptions {
    pub note: Note,
    /// The [`FolderPlan::id`] that was reviewed. If the plan has become another, nothing is published.
    pub reviewed: Option<Md5>,
    pub validates: bool,
    pub dry_run: bool,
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

impl Service {
    /// It needs only the right to read. A plan with conflicts is no failure here.
    pub async fn plan_folder(
        &self,
        caller: &Caller,
        folder: FolderRequest,
    ) -> Result<FolderPlan, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        self.scan(move |view| Ok(planner::plan(view, &permit, &folder)?.0)).await
    }

    /// The changes and the folder's ownership are one write. There is no revision if no config changes.
    pub async fn apply_folder(
        &self,
        caller: &Caller,
        mut folder: FolderRequest,
        ApplyOptions { note, reviewed, validates, dry_run }: ApplyOptions,
    ) -> Result<(Option<Revision>, Running), ServiceError> {
        let permit = self.admit_editor(caller).await?;
        let planned = self.scan(move |view| {
            let (plan, steps) = planner::plan(view, &permit, &folder)?;
            for PlannedChange { key, .. } in &plan.changes {
                permit.check(Need::Config(right_to_change(&permit, key, dry_run), key))?;
            }
            let is_stale = reviewed.is_some_and(|id| id != plan.id());
            if let Some(cause) = plan.needs_force {
                return Err(Obstacle::NeedsForce(cause).into());
            } else if is_stale {
                return Err(Obstacle::StalePlan.into());
            }
            let (mut operations, checked) = steps.changes(view, &mut folder)?;
            let running = rehearse(view, &operations)?;
            let changed = operations.len();
            operations.extend(steps.claims);
            Ok((operations, checked, changed, running, permit))
        });
        let (mut operations, checked, changed, running, permit) = planned.await?;
        if validates {
            operations = check_syntax(operations, checked).await?;
        }
        let request = note.on(operations, "");
        if dry_run || request.operations.is_empty() {
            blocking::long(move || request.check_limits()).await?;
            return Ok((None, running));
        }
        let revision = self.commit(permit, request, Validation::Off, Instant::now()).await?;
        Ok(((changed > 0).then_some(revision), running))
    }
}
