//! The life of a canary. Each step is one write, conditional on the canary as it was read.

use std::io;

use tokio::time::Instant;

use super::namespaces::check_namespaces;
use super::releases::rehearse;
use super::writes::Validation;
use super::{Missing, Note, Obstacle, Service, ServiceError};
use crate::access::Need;
use crate::domain::{
    Action, Audience, Caller, Canary, Condition, Config, ConfigKey, ConfigType, DetailsPatch, Draft, Edition,
    Expected, Intent, Operation, Origin, Revision, Right, Rule, VariantName,
};
use crate::storage::View;

pub enum CanaryStep {
    Start {
        draft: Box<Draft>,
        audience: Audience,
        validates: bool,
        /// What the formal content must be.
        formal: Condition,
    },
    /// Lets these clients in too.
    Widen(Audience),
    Promote {
        /// Whether to go on if the formal content has changed since the start.
        overrides: bool,
        /// What the formal content must be, in any case.
        formal: Condition,
    },
    Abort,
}

pub struct CanaryOutcome {
    pub revision: Revision,
    /// Who is in the canary after the step.
    pub audience: Option<Audience>,
    /// For a start: the formal version that a promotion will replace.
    pub base: Option<(Revision, Origin)>,
}

impl Service {
    /// Whether the config has a canary, and to promote that would undo a later change.
    pub async fn is_canary_overtaken(&self, caller: &Caller, key: ConfigKey) -> Result<bool, ServiceError> {
        self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
        self.scan(move |view| match view.edition(&key, Some(&VariantName::Canary))? {
            Some(Edition { rule: Some(Rule::Canary(canary)), config }) => {
                Ok(is_overtaken(view, &key, &canary, &config)?)
            }
            _ => Ok(false),
        })
        .await
    }

    /// `expected` is the revision that the canary must be at.
    pub async fn steer_canary(
        &self,
        caller: &Caller,
        key: ConfigKey,
        step: CanaryStep,
        expected: Option<Revision>,
        note: Note,
    ) -> Result<CanaryOutcome, ServiceError> {
        let permit = self.admit_editor(caller).await?;
        permit.check(Need::Config(Right::Write, &key))?;
        let validation = match &step {
            CanaryStep::Start { draft, validates, .. } if draft.is_checked(*validates) => Validation::On,
            _ => Validation::Off,
        };
        let (purpose, extra) = match step {
            CanaryStep::Start { .. } => ("start a canary", Some(Action::Check)),
            CanaryStep::Widen(_) => ("widen the canary", None),
            CanaryStep::Promote { .. } => {
                ("promote the canary", Some(Action::Annotate(Intent::PromoteCanary)))
            }
            CanaryStep::Abort => ("abort the canary", Some(Action::Annotate(Intent::AbortCanary))),
        };
        let planned = self.scan(move |view| {
            let (mut extra, mut base) =
                (extra.map(|action| Operation::unconditional(key.clone(), action)), None);
            // A start must find the formal content as it was read, or a change just before it would be missed.
            if let Some(Operation { action: Action::Check, condition, .. }) = &mut extra {
                check_namespaces(view, &permit, [key.namespace_id()])?;
                let (formal, counters) = (view.config(&key)?, view.counters()?);
                *condition = Expected::as_read(formal.as_ref(), &counters).into();
                base = formal
                    .filter(|_| permit.allows(&Need::Config(Right::Read, &key)))
                    .map(|formal| (counters.revision_of(&formal), formal.origin));
            }
            Ok((plan(view, key, step, expected)?, extra, base, permit))
        });
        let (mut operations, extra, base, permit) = planned.await?;
        if let Some(extra) = extra {
            self.add_if_known(&mut operations, extra).await?;
        }
        let audience = operations.iter().find_map(|operation| match &operation.action {
            Action::PublishVariant(Rule::Canary(canary), _) => Some(canary.audience.clone()),
            _ => None,
        });
        let revision = self.commit(permit, note.on(operations, purpose), validation, Instant::now()).await?;
        Ok(CanaryOutcome { revision, audience, base })
    }
}

/// Whether to promote the canary, whose version is `own`, would undo a change of the formal content or type.
fn is_overtaken(view: &View, key: &ConfigKey, canary: &Canary, own: &Config) -> io::Result<bool> {
    let formal = view.config(key)?;
    if ![canary.base, Some(own.md5)].contains(&formal.as_ref().map(|formal| formal.md5)) {
        return Ok(true);
    }
    let Some(now) = formal.map(|formal| formal.config_type).filter(|now| *now != own.config_type) else {
        return Ok(false);
    };
    // A canary does not store the type that it began with, so that is found in the history.
    let mut at_start = Some(now);
    for version in view.history(key) {
        let event = view.marked_event(version?)?;
        match event.variant() {
            None => at_start = event.before.map(|before| before.config.config_type),
            Some(VariantName::Canary) if event.before.is_none() => break,
            Some(_) => {}
        }
    }
    Ok(at_start != Some(now))
}

fn plan(
    view: &View,
    key: ConfigKey,
    step: CanaryStep,
    expected: Option<Revision>,
) -> Result<Vec<Operation>, ServiceError> {
    let (editions, counters) = (view.editions(&key)?, view.counters()?);
    let (formal, running) = (editions.formal(), editions.get(Some(&VariantName::Canary)));
    let on = |read, action| Operation {
        key: key.clone(),
        condition: Expected::as_read(read, &counters).into(),
        action,
    };
    let formal_md5 = formal.map(|config| config.md5);

    let Some(Edition { rule: Some(Rule::Canary(canary)), config }) = running else {
        let CanaryStep::Start { draft, audience, formal: condition, .. } = step else {
            return Err(Missing::Variant(key, VariantName::Canary).into());
        };
        condition.check(&key, formal, &counters)?;
        let rule = Rule::Canary(Canary { audience, base: formal_md5 });
        let publication = draft.over(&key, formal);
        if publication.config_type == ConfigType::Text
            && formal.is_some_and(|formal| formal.config_type != ConfigType::Text)
        {
            return Err(Obstacle::CanaryType(key).into());
        }
        // Variants are exempt from quotas, and its promotion would not be.
        rehearse(view, &[on(formal, Action::Publish(publication.clone()))])?;
        return Ok(vec![on(None, Action::PublishVariant(rule, publication))]);
    };
    if let Some(revision) = expected {
        Condition::from(Expected::Revision(revision)).check(&key, Some(config), &counters)?;
    }
    let publication = || {
        let draft = Draft::copy_of(config.clone(), view.content(config)?);
        io::Result::Ok(Draft { details: DetailsPatch::default(), ..draft }.over(&key, None))
    };
    let end = on(Some(config), Action::RemoveVariant { name: VariantName::Canary, fallback: None });
    match step {
        CanaryStep::Start { .. } => Err(Obstacle::CanaryRuns(key).into()),
        CanaryStep::Widen(more) if (1..canary.audience.percent).contains(&more.percent) => {
            Err(Obstacle::Narrower { key, percent: canary.audience.percent }.into())
        }
        CanaryStep::Widen(more) => {
            let rule = Rule::Canary(Canary { audience: canary.audience.clone().with(more), ..*canary });
            Ok(vec![on(Some(config), Action::PublishVariant(rule, publication()?))])
        }
        CanaryStep::Promote { overrides: false, .. } if is_overtaken(view, &key, canary, config)? => {
            Err(Obstacle::Overtaken(key).into())
        }
        // In this order, the canary's clients are served the same content throughout, and hear nothing.
        CanaryStep::Promote { formal: condition, .. } => {
            condition.check(&key, formal, &counters)?;
            Ok(vec![on(formal, Action::Publish(publication()?)), end])
        }
        CanaryStep::Abort => Ok(vec![end]),
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::domain::{Content, Refusal};
    use crate::storage::Database;

    /// The console looks before it writes, so from outside only a race gets this far.
    #[test]
    fn no_canary_starts_on_a_config_that_is_not_as_it_was_shown() {
        let dir = TempDir::new().unwrap();
        let view = Database::open(dir.path()).unwrap().view().unwrap();
        let start = |shown: Expected| {
            let draft = Draft::new(Content::new("new".into()).unwrap(), None).into();
            let audience = Audience { percent: 10, ..Audience::default() };
            let step = CanaryStep::Start { draft, audience, validates: true, formal: shown.into() };
            plan(&view, ConfigKey::parse("public/G/app").unwrap(), step, None)
        };

        assert!(start(Expected::Absent).is_ok());
        let deleted_since = start(Expected::Revision(Revision(1)));
        assert!(matches!(deleted_since, Err(ServiceError::Refused(Refusal::ConditionFailed { .. }))));
    }
}
