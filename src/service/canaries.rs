//! The life of a canary. Each step is one write, conditional on the canary as it was read.

use tokio::time::Instant;

use super::releases::rehearse;
use super::writes::Validation;
use super::{Missing, Note, Obstacle, Service, ServiceError};
use crate::access::Need;
use crate::domain::{
    Action, Audience, Caller, Canary, Condition, ConfigKey, ConfigType, DetailsPatch, Draft, Edition,
    Expected, Operation, Revision, Right, Rule, VariantName,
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

impl Service {
    /// `expected` is the revision that the canary must be at. Returns the revision of the step, and who
    /// is in the canary after it.
    pub async fn steer_canary(
        &self,
        caller: &Caller,
        key: ConfigKey,
        step: CanaryStep,
        expected: Option<Revision>,
        note: Note,
    ) -> Result<(Revision, Option<Audience>), ServiceError> {
        let permit = self.admit_editor(caller).await?;
        permit.check(Need::Config(Right::Write, &key))?;
        let validation = match &step {
            CanaryStep::Start { draft, validates, .. } if draft.is_checked(*validates) => Validation::On,
            _ => Validation::Off,
        };
        let purpose = match step {
            CanaryStep::Start { .. } => "start a canary",
            CanaryStep::Widen(_) => "widen the canary",
            CanaryStep::Promote { .. } => "promote the canary",
            CanaryStep::Abort => "abort the canary",
        };
        let operations = self.look_up(move |view| plan(view, key, step, expected)).await?;
        let audience = operations.iter().find_map(|operation| match &operation.action {
            Action::PublishVariant(Rule::Canary(canary), _) => Some(canary.audience.clone()),
            _ => None,
        });
        Ok((self.commit(permit, note.on(operations, purpose), validation, Instant::now()).await?, audience))
    }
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
        std::io::Result::Ok(Draft { details: DetailsPatch::default(), ..draft }.over(&key, None))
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
        CanaryStep::Promote { overrides: false, .. } if canary.is_overtaken(config.md5, formal_md5) => {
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
