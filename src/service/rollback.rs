//! Earlier content comes back as a new change. Its syntax is not checked: it may be all that has worked.

use std::io;

use tokio::time::Instant;

use super::history::kept_version;
use super::releases::{Running, events_of, rehearse, right_to_change};
use super::search::Load;
use super::writes::Validation;
use super::{Missing, Note, Obstacle, Service, ServiceError};
use crate::access::{Need, Permit};
use crate::domain::{
    Action, Caller, Condition, Config, ConfigKey, DetailsPatch, Draft, Event, Expected, Intent, Operation,
    Revision, VariantName,
};
use crate::storage::View;

pub enum Undo {
    Config {
        key: ConfigKey,
        /// That of the version to go back to. `None` is the one before the last change.
        revision: Option<Revision>,
        condition: Condition,
    },
    /// Puts the formal content of each of its configs back as it was before. Variants stay as they are:
    /// to undo a promotion must not start its canary again.
    Release {
        revision: Revision,
        /// Whether to go on where a config has had other content since.
        overrides: bool,
    },
}

pub struct Undone {
    /// `None` for a dry run.
    pub revision: Option<Revision>,
    /// Each config, and the version that it gets back. One that had none is removed.
    pub restored: Vec<(ConfigKey, Option<Revision>)>,
    pub running: Running,
}

impl Service {
    pub async fn roll_back(
        &self,
        caller: &Caller,
        undo: Undo,
        note: Note,
        dry_run: bool,
    ) -> Result<Undone, ServiceError> {
        let permit = self.admit_editor(caller).await?;
        let planned = self.scan(move |view| {
            let mut plan = Plan { dry_run, ..Plan::default() };
            let (intent, purpose) = match undo {
                Undo::Config { key, revision, condition } => {
                    plan.undo_config(view, &permit, key, revision, condition)?
                }
                Undo::Release { revision, overrides } => {
                    plan.undo_release(view, &permit, revision, overrides)?
                }
            };
            Ok((rehearse(view, &plan.operations)?, plan, intent, purpose, permit))
        });
        let (running, Plan { mut operations, restored, .. }, intent, purpose, permit) = planned.await?;
        if dry_run {
            return Ok(Undone { revision: None, restored, running });
        }
        if let Some((key, _)) = restored.first() {
            self.add_if_known(
                &mut operations,
                Operation::unconditional(key.clone(), Action::Annotate(intent)),
            )
            .await?;
        }
        let revision =
            self.commit(permit, note.on(operations, purpose), Validation::Off, Instant::now()).await?;
        Ok(Undone { revision: Some(revision), restored, running })
    }
}

#[derive(Default)]
struct Plan {
    operations: Vec<Operation>,
    restored: Vec<(ConfigKey, Option<Revision>)>,
    load: Load,
    dry_run: bool,
}

impl Plan {
    /// Both return what the rollback is, for the history and in words.
    fn undo_config(
        &mut self,
        view: &View,
        permit: &Permit,
        key: ConfigKey,
        revision: Option<Revision>,
        condition: Condition,
    ) -> Result<(Intent, String), ServiceError> {
        permit.check(Need::Config(right_to_change(permit, &key, self.dry_run), &key))?;
        condition.check(&key, view.config(&key)?.as_ref(), &view.counters()?)?;
        let target = match revision {
            Some(revision) => kept_version(view, &key, None, revision)?.config,
            // The last change that the caller has in mind is then likely the canary.
            None if view.edition(&key, Some(&VariantName::Canary))?.is_some() => {
                return Err(Obstacle::CanaryInTheWay(key).into());
            }
            None => last_replaced(view, &key)?.ok_or_else(|| Missing::EarlierVersion(key.clone()))?,
        };
        let to = target.version.revision;
        self.restore(view, key, Some(target))?;
        Ok((Intent::RollBackTo(to), format!("roll back to revision {to}")))
    }

    fn undo_release(
        &mut self,
        view: &View,
        permit: &Permit,
        revision: Revision,
        overrides: bool,
    ) -> Result<(Intent, String), ServiceError> {
        let (mut has_variants, dry_run) = (false, self.dry_run);
        for event in events_of(view, permit, |key| right_to_change(permit, key, dry_run), revision)? {
            let event = event?;
            if event.variant().is_some() {
                has_variants = true;
                continue;
            }
            let Event { key, before, after, .. } = event;
            // By content and not by revision, so that releases can be undone one after the other.
            if !overrides && !serves_the_same(&view.config(&key)?, &after.map(|after| after.config)) {
                return Err(Obstacle::ChangedSince { key, revision }.into());
            }
            self.restore(view, key, before.map(|before| before.config))?;
        }
        match (self.operations.is_empty(), has_variants) {
            (true, true) => Err(Obstacle::OnlyVariants(revision).into()),
            (true, false) => Err(Missing::Release(revision).into()),
            (false, _) => {
                Ok((Intent::RollBackRelease(revision), format!("roll back the release {revision}")))
            }
        }
    }

    fn restore(&mut self, view: &View, key: ConfigKey, target: Option<Config>) -> Result<(), ServiceError> {
        let now = view.config(&key)?;
        self.load.add_bytes(target.as_ref().map_or(0, |config| config.bytes))?;
        self.restored.push((key.clone(), target.as_ref().map(|config| config.version.revision)));
        let action = match target {
            Some(config) => {
                let mut draft = Draft::copy_of(config.clone(), view.content(&config)?);
                // What people have noted since is no part of a version.
                if now.is_some() {
                    draft.details = DetailsPatch::default();
                }
                Action::Publish(draft.over(&key, None))
            }
            None => Action::Remove,
        };
        let condition = Condition::from(Expected::as_read(now.as_ref(), &view.counters()?));
        self.operations.push(Operation { key, condition, action });
        Ok(())
    }
}

/// The version before the last change of the formal content. To publish the same again is no change.
fn last_replaced(view: &View, key: &ConfigKey) -> io::Result<Option<Config>> {
    for version in view.history(key) {
        let event = view.marked_event(version?)?;
        let is_formal = event.variant().is_none();
        let [before, after] = [event.before, event.after].map(|side| side.map(|edition| edition.config));
        if is_formal && !serves_the_same(&before, &after) {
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
