//! Starts, widens, promotes and aborts canaries. Each step is one write, conditional on what was read.

use std::io;
use std::sync::Arc;

use model::Revision;
use model::auth::{Caller, Right};
use model::config::{
    Action, Audience, Canary, Condition, Config, ConfigEntry, ConfigKey, ConfigType, DetailsPatch, Expected,
    Intent, Operation, Origin, PublishPatch, Rule, VariantName,
};
use store::ConfigView;
use tokio::time::Instant;

use crate::auth::authorizer::Authorizer;
use crate::auth::context::Permission;
use crate::config::namespaces::check_namespaces;
use crate::config::releases::{ChangeMeta, dry_run_apply};
use crate::config::writes::{Validation, WriteService};
use crate::error::{Conflict, Missing, ServiceError};
use crate::state::StateReader;

pub enum CanaryStep {
    Start {
        patch: Box<PublishPatch>,
        audience: Audience,
        validates: bool,
        /// The condition on the base content.
        base: Condition,
    },
    /// Adds these clients to the canary.
    Widen(Audience),
    Promote {
        /// Whether to promote even if the base content has changed since the start.
        overrides: bool,
        /// The condition on the base content, which holds even with `overrides`.
        base: Condition,
    },
    Abort,
}

pub struct CanaryOutcome {
    pub revision: Revision,
    /// The canary's clients after the step.
    pub audience: Option<Audience>,
    /// For a start: the base version that a promotion will replace.
    pub base: Option<(Revision, Origin)>,
}

pub struct CanaryService {
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) state: Arc<StateReader>,
    pub(crate) writes: Arc<WriteService>,
}

impl CanaryService {
    /// Whether the config has a canary whose promotion would undo a later change.
    pub async fn is_canary_stale(&self, caller: &Caller, key: ConfigKey) -> Result<bool, ServiceError> {
        self.authorizer.authorize_read(caller).await?.check(Permission::Config(Right::Read, &key))?;
        self.state
            .scan(move |view| match view.entry(&key, Some(&VariantName::Canary))? {
                Some(ConfigEntry { rule: Some(Rule::Canary(canary)), config }) => {
                    Ok(is_stale(view, &key, &canary, &config)?)
                }
                _ => Ok(false),
            })
            .await
    }

    /// `expected` is the revision that the canary must be at.
    pub async fn update_canary(
        &self,
        caller: &Caller,
        key: ConfigKey,
        step: CanaryStep,
        expected: Option<Revision>,
        meta: ChangeMeta,
    ) -> Result<CanaryOutcome, ServiceError> {
        let auth = self.authorizer.authorize_edit(caller).await?;
        auth.check(Permission::Config(Right::Write, &key))?;
        let validation = match &step {
            CanaryStep::Start { patch, validates, .. } if patch.is_checked(*validates) => Validation::On,
            _ => Validation::Off,
        };
        let (default_message, extra) = match step {
            CanaryStep::Start { .. } => ("start a canary", Some(Action::Check)),
            CanaryStep::Widen(_) => ("widen the canary", None),
            CanaryStep::Promote { .. } => {
                ("promote the canary", Some(Action::Annotate(Intent::PromoteCanary)))
            }
            CanaryStep::Abort => ("abort the canary", Some(Action::Annotate(Intent::AbortCanary))),
        };
        let planned = self.state.scan(move |view| {
            let (mut extra, mut replaced) =
                (extra.map(|action| Operation::unconditional(key.clone(), action)), None);
            // A start is conditional on the base content as read, or it would miss a concurrent change.
            if let Some(Operation { action: Action::Check, condition, .. }) = &mut extra {
                check_namespaces(view, &auth, [key.namespace_id()])?;
                let (base, counters) = (view.config(&key)?, view.counters()?);
                *condition = Expected::as_read(base.as_ref(), &counters).into();
                replaced = base
                    .filter(|_| auth.allows(&Permission::Config(Right::Read, &key)))
                    .map(|base| (counters.revision_of(&base), base.origin));
            }
            Ok((plan(view, key, step, expected)?, extra, replaced, auth))
        });
        let (mut operations, extra, replaced, auth) = planned.await?;
        if let Some(extra) = extra {
            self.writes.add_if_supported(&mut operations, extra).await?;
        }
        let audience = operations.iter().find_map(|operation| match &operation.action {
            Action::PublishVariant(Rule::Canary(canary), _) => Some(canary.audience.clone()),
            _ => None,
        });
        let revision = self
            .writes
            .submit(auth, meta.into_request(operations, default_message), validation, Instant::now())
            .await?;
        Ok(CanaryOutcome { revision, audience, base: replaced })
    }
}

/// Whether promoting the canary, whose version is `own`, would undo a change of the base content or type.
fn is_stale(view: &ConfigView, key: &ConfigKey, canary: &Canary, own: &Config) -> io::Result<bool> {
    let base = view.config(key)?;
    if ![canary.base_md5, Some(own.md5)].contains(&base.as_ref().map(|base| base.md5)) {
        return Ok(true);
    }
    let Some(now) = base.map(|base| base.config_type).filter(|now| *now != own.config_type) else {
        return Ok(false);
    };
    // A canary does not store the base type at its start, so look that up in the history.
    let mut at_start = Some(now);
    for version in view.history(key) {
        let event = view.indexed_event(version?)?;
        match event.variant() {
            None => at_start = event.before.map(|before| before.config.config_type),
            Some(VariantName::Canary) if event.before.is_none() => break,
            Some(_) => {}
        }
    }
    Ok(at_start != Some(now))
}

fn plan(
    view: &ConfigView,
    key: ConfigKey,
    step: CanaryStep,
    expected: Option<Revision>,
) -> Result<Vec<Operation>, ServiceError> {
    let (entries, counters) = (view.entries(&key)?, view.counters()?);
    let (base, existing) = (entries.base(), entries.get(Some(&VariantName::Canary)));
    let conditional_on = |read, action| Operation {
        key: key.clone(),
        condition: Expected::as_read(read, &counters).into(),
        action,
    };
    let base_md5 = base.map(|config| config.md5);

    let Some(ConfigEntry { rule: Some(Rule::Canary(canary)), config }) = existing else {
        let CanaryStep::Start { patch, audience, base: condition, .. } = step else {
            return Err(Missing::Variant(key, VariantName::Canary).into());
        };
        condition.check(&key, base, &counters)?;
        let rule = Rule::Canary(Canary { audience, base_md5 });
        let publication = patch.apply_to(&key, base);
        if publication.config_type == ConfigType::Text
            && base.is_some_and(|base| base.config_type != ConfigType::Text)
        {
            return Err(Conflict::CanaryType(key).into());
        }
        // Variants are exempt from quotas but the promotion is not, so check now that it would fit.
        dry_run_apply(view, &[conditional_on(base, Action::Publish(publication.clone()))])?;
        return Ok(vec![conditional_on(None, Action::PublishVariant(rule, publication))]);
    };
    if let Some(revision) = expected {
        Condition::from(Expected::Revision(revision)).check(&key, Some(config), &counters)?;
    }
    let publication = || {
        let patch = PublishPatch::copy_of(config.clone(), view.content(config)?);
        io::Result::Ok(PublishPatch { details: DetailsPatch::default(), ..patch }.apply_to(&key, None))
    };
    let end =
        conditional_on(Some(config), Action::RemoveVariant { name: VariantName::Canary, fallback: None });
    match step {
        CanaryStep::Start { .. } => Err(Conflict::CanaryExists(key).into()),
        CanaryStep::Widen(more) if (1..canary.audience.percent).contains(&more.percent) => {
            Err(Conflict::CanaryNarrowed { key, percent: canary.audience.percent }.into())
        }
        CanaryStep::Widen(more) => {
            let rule = Rule::Canary(Canary { audience: canary.audience.clone().with(more), ..*canary });
            Ok(vec![conditional_on(Some(config), Action::PublishVariant(rule, publication()?))])
        }
        CanaryStep::Promote { overrides: false, .. } if is_stale(view, &key, canary, config)? => {
            Err(Conflict::StaleCanary(key).into())
        }
        // In this order, the canary's clients are served the same content throughout, and get no push.
        CanaryStep::Promote { base: condition, .. } => {
            condition.check(&key, base, &counters)?;
            Ok(vec![conditional_on(base, Action::Publish(publication()?)), end])
        }
        CanaryStep::Abort => Ok(vec![end]),
    }
}

#[cfg(test)]
mod tests {
    use model::ApplyError;
    use model::config::Content;

    use super::*;

    /// The console checks the condition before it writes, so only a race reaches this check from outside.
    #[test]
    fn no_canary_starts_on_a_config_that_is_not_as_it_was_shown() {
        let view = store::Store::new(Arc::new(base::memory_engine::MemoryEngine::default())).view().unwrap();
        let start = |shown: Expected| {
            let patch = PublishPatch::new(Content::new("new".into()).unwrap(), None).into();
            let audience = Audience { percent: 10, ..Audience::default() };
            let step = CanaryStep::Start { patch, audience, validates: true, base: shown.into() };
            plan(&ConfigView(view.clone()), ConfigKey::parse("public/G/app").unwrap(), step, None)
        };

        assert!(start(Expected::Absent).is_ok());
        let deleted_since = start(Expected::Revision(Revision(1)));
        assert!(matches!(deleted_since, Err(ServiceError::Refused(ApplyError::ConditionFailed { .. }))));
    }
}
