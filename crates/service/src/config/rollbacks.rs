//! Earlier content comes back as a new change. Its syntax is not checked: it may be all that has worked.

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
use crate::config::history::kept_version;
use crate::config::releases::{ActiveVariants, ChangeMeta, dry_run_apply, events_of, right_to_change};
use crate::config::search::BulkUsage;
use crate::config::writes::{Validation, WriteService};
use crate::error::{Conflict, Missing, ServiceError};
use crate::state::StateReader;

pub enum RollbackRequest {
    Config {
        key: ConfigKey,
        /// That of the version to go back to. `None` is the one before the last change.
        revision: Option<Revision>,
        condition: Condition,
    },
    /// Puts the base content of each of its configs back as it was before. Variants stay as they are:
    /// to undo a promotion must not start its canary again.
    Release {
        revision: Revision,
        /// Whether to go on where a config has had other content since.
        overrides: bool,
    },
}

pub struct RollbackResult {
    /// `None` for a dry run.
    pub revision: Option<Revision>,
    /// Each config, and the version that it gets back. One that had none is removed.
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
        undo: RollbackRequest,
        note: ChangeMeta,
        dry_run: bool,
    ) -> Result<RollbackResult, ServiceError> {
        let auth = self.authorizer.authorize_edit(caller).await?;
        let planned = self.state.scan(move |view| {
            let mut plan = Plan { dry_run, ..Plan::default() };
            let (intent, purpose) = match undo {
                RollbackRequest::Config { key, revision, condition } => {
                    plan.undo_config(view, &auth, key, revision, condition)?
                }
                RollbackRequest::Release { revision, overrides } => {
                    plan.undo_release(view, &auth, revision, overrides)?
                }
            };
            Ok((dry_run_apply(view, &plan.operations)?, plan, intent, purpose, auth))
        });
        let (running, Plan { mut operations, restored, .. }, intent, purpose, auth) = planned.await?;
        if dry_run {
            return Ok(RollbackResult { revision: None, restored, running });
        }
        if let Some((key, _)) = restored.first() {
            self.writes
                .add_if_known(
                    &mut operations,
                    Operation::unconditional(key.clone(), Action::Annotate(intent)),
                )
                .await?;
        }
        let revision =
            self.writes.submit(auth, note.on(operations, purpose), Validation::Off, Instant::now()).await?;
        Ok(RollbackResult { revision: Some(revision), restored, running })
    }
}

#[derive(Default)]
struct Plan {
    operations: Vec<Operation>,
    restored: Vec<(ConfigKey, Option<Revision>)>,
    load: BulkUsage,
    dry_run: bool,
}

impl Plan {
    /// Both return what the rollback is, for the history and in words.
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
            Some(revision) => kept_version(view, &key, None, revision)?.config,
            // The last change that the caller has in mind is then likely the canary.
            None if view.entry(&key, Some(&VariantName::Canary))?.is_some() => {
                return Err(Conflict::CanaryInTheWay(key).into());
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
            // By content and not by revision, so that releases can be undone one after the other.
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
        self.load.add_bytes(target.as_ref().map_or(0, |config| config.bytes))?;
        self.restored.push((key.clone(), target.as_ref().map(|config| config.version.revision)));
        let action = match target {
            Some(config) => {
                let mut patch = PublishPatch::copy_of(config.clone(), view.content(&config)?);
                // What people have noted since is no part of a version.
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

/// The version before the last change of the base content. To publish the same again is no change.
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
