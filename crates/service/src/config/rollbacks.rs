//! Publishes earlier content as a new change. Its syntax is not checked, as it may be the only version that
//! has worked.

use std::io;
use std::sync::Arc;

use model::Revision;
use model::auth::Caller;
use model::config::{
    Action, Condition, Config, ConfigKey, DetailsPatch, Event, Expected, Intent, Operation, PublishPatch,
    VariantName,
};
use store::ConfigView;
use tokio::time::Instant;

use crate::auth::authorizer::Authorizer;
use crate::auth::context::{AuthContext, Permission};
use crate::config::history::retained_version;
use crate::config::releases::{ActiveVariants, ChangeMeta, dry_run_apply, events_of, right_to_change};
use crate::config::search::BulkUsage;
use crate::config::writes::{Validation, WriteService};
use crate::error::{Conflict, Missing, ServiceError};
use crate::state::StateReader;

pub enum RollbackRequest {
    Config {
        key: ConfigKey,
        /// The revision of the version to restore. `None` is the version before the last change.
        revision: Option<Revision>,
        condition: Condition,
    },
    /// Restores the base content that each config had before the release. Variants stay as they are, since
    /// undoing a promotion must not start its canary again.
    Release {
        revision: Revision,
        /// Whether to roll back even a config whose content has changed since.
        overrides: bool,
    },
}

pub struct RollbackResult {
    /// `None` for a dry run.
    pub revision: Option<Revision>,
    /// Each config, and the revision of the version that is restored. With `None`, the config is removed.
    pub restored: Vec<(ConfigKey, Option<Revision>)>,
    pub running: ActiveVariants,
}

pub struct RollbackService {
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) state: Arc<StateReader>,
    pub(crate) writes: Arc<WriteService>,
}

impl RollbackService {
    pub async fn roll_back(
        &self,
        caller: &Caller,
        request: RollbackRequest,
        meta: ChangeMeta,
        dry_run: bool,
    ) -> Result<RollbackResult, ServiceError> {
        let auth = self.authorizer.authorize_edit(caller).await?;
        let planned = self.state.scan(move |view| {
            let mut plan = Plan { dry_run, ..Plan::default() };
            let (intent, default_message) = match request {
                RollbackRequest::Config { key, revision, condition } => {
                    plan.undo_config(view, &auth, key, revision, condition)?
                }
                RollbackRequest::Release { revision, overrides } => {
                    plan.undo_release(view, &auth, revision, overrides)?
                }
            };
            Ok((dry_run_apply(view, &plan.operations)?, plan, intent, default_message, auth))
        });
        let (running, Plan { mut operations, restored, .. }, intent, default_message, auth) = planned.await?;
        if dry_run {
            return Ok(RollbackResult { revision: None, restored, running });
        }
        if let Some((key, _)) = restored.first() {
            self.writes
                .add_if_supported(
                    &mut operations,
                    Operation::unconditional(key.clone(), Action::Annotate(intent)),
                )
                .await?;
        }
        let revision = self
            .writes
            .submit(auth, meta.into_request(operations, default_message), Validation::Off, Instant::now())
            .await?;
        Ok(RollbackResult { revision: Some(revision), restored, running })
    }
}

#[derive(Default)]
struct Plan {
    operations: Vec<Operation>,
    restored: Vec<(ConfigKey, Option<Revision>)>,
    usage: BulkUsage,
    dry_run: bool,
}

impl Plan {
    /// Returns the intent and the default message for the history, as `undo_release` does.
    fn undo_config(
        &mut self,
        view: &ConfigView,
        auth: &AuthContext,
        key: ConfigKey,
        revision: Option<Revision>,
        condition: Condition,
    ) -> Result<(Intent, String), ServiceError> {
        auth.check(Permission::Config(right_to_change(auth, &key, self.dry_run), &key))?;
        condition.check(&key, view.config(&key)?.as_ref(), &view.counters()?)?;
        let target = match revision {
            Some(revision) => retained_version(view, &key, None, revision)?.config,
            // The last change that the caller means is then probably the canary.
            None if view.entry(&key, Some(&VariantName::Canary))?.is_some() => {
                return Err(Conflict::CanaryBlocksRollback(key).into());
            }
            None => last_replaced(view, &key)?.ok_or_else(|| Missing::EarlierVersion(key.clone()))?,
        };
        let to = target.version.revision;
        self.restore(view, key, Some(target))?;
        Ok((Intent::RollBackTo(to), format!("roll back to revision {to}")))
    }

    fn undo_release(
        &mut self,
        view: &ConfigView,
        auth: &AuthContext,
        revision: Revision,
        overrides: bool,
    ) -> Result<(Intent, String), ServiceError> {
        let (mut has_variants, dry_run) = (false, self.dry_run);
        for event in events_of(view, auth, |key| right_to_change(auth, key, dry_run), revision)? {
            let event = event?;
            if event.variant().is_some() {
                has_variants = true;
                continue;
            }
            let Event { key, before, after, .. } = event;
            // Compare content and not revisions, so that releases can be undone one after the other.
            if !overrides && !serves_the_same(&view.config(&key)?, &after.map(|after| after.config)) {
                return Err(Conflict::ChangedSince { key, revision }.into());
            }
            self.restore(view, key, before.map(|before| before.config))?;
        }
        match (self.operations.is_empty(), has_variants) {
            (true, true) => Err(Conflict::OnlyVariants(revision).into()),
            (true, false) => Err(Missing::Release(revision).into()),
            (false, _) => {
                Ok((Intent::RollBackRelease(revision), format!("roll back the release {revision}")))
            }
        }
    }

    fn restore(
        &mut self,
        view: &ConfigView,
        key: ConfigKey,
        target: Option<Config>,
    ) -> Result<(), ServiceError> {
        let now = view.config(&key)?;
        self.usage.add_bytes(target.as_ref().map_or(0, |config| config.bytes))?;
        self.restored.push((key.clone(), target.as_ref().map(|config| config.version.revision)));
        let action = match target {
            Some(config) => {
                let mut patch = PublishPatch::copy_of(config.clone(), view.content(&config)?);
                // Keep the current description and other details, which are not part of a version.
                if now.is_some() {
                    patch.details = DetailsPatch::default();
                }
                Action::Publish(patch.apply_to(&key, None))
            }
            None => Action::Remove,
        };
        let condition = Condition::from(Expected::as_read(now.as_ref(), &view.counters()?));
        self.operations.push(Operation { key, condition, action });
        Ok(())
    }
}

/// Returns the version before the last change of the base content. Identical republishes are skipped.
fn last_replaced(view: &ConfigView, key: &ConfigKey) -> io::Result<Option<Config>> {
    for version in view.history(key) {
        let event = view.indexed_event(version?)?;
        let is_base = event.variant().is_none();
        let [before, after] = [event.before, event.after].map(|side| side.map(|entry| entry.config));
        if is_base && !serves_the_same(&before, &after) {
            return Ok(before);
        }
    }
    Ok(None)
}

fn serves_the_same(one: &Option<Config>, other: &Option<Config>) -> bool {
    let [one, other] = [one, other]
        .map(|side| side.as_ref().map(|config| (config.md5, config.config_type, &config.encrypted_data_key)));
    one == other
}
