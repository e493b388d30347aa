//! Releases, rollbacks and canaries.

use axum::Json;
use axum::response::Response;
use base::blocking;
use client::types;
use client::types::{
    LastChange, NewCanary, NewChange, NewRelease, NewRollback, Reversal, RolledBack, Steered, Variant,
    Written,
};
use itertools::Itertools;
use model::Revision;
use model::config::{Audience, Condition, ConfigKey, Content, Expected, Md5, PublishPatch};
use service::{
    ActiveVariants, CanaryOutcome, CanaryStep, ChangeMeta, ReleaseRequest, ReleaseStep, RollbackRequest,
    RollbackResult,
};

use super::Answer;
use super::call::{Posted, Request, sized};
use super::problem::Problem;

/// Publish and remove configs at one revision, or not at all
#[utoipa::path(post, path = "/releases", request_body = NewRelease, responses((status = OK, description = "A majority has synced it", body = Written)))]
pub async fn release(Posted(call, release): Posted<NewRelease>) -> Answer<Written> {
    let NewRelease { changes, message, author, validate, dry_run } = release;
    let steps = blocking::sized(call.bytes, move || changes.into_iter().map(step).try_collect()).await?;
    let request =
        ReleaseRequest { note: ChangeMeta { author, message }, steps, validates: validate, dry_run };
    let (revision, running) = call.services.releases.release(&call.caller, request).await?;
    Ok(Json(Written { revision: revision.map(|revision| revision.0), variants: variants(running) }))
}

/// Roll back a config or a release
///
/// The earlier bytes and type come back as a new change. Variants stay as they are.
#[utoipa::path(post, path = "/rollback", request_body = NewRollback, responses((status = OK, description = "What it restored", body = RolledBack)))]
pub async fn roll_back(Posted(call, rollback): Posted<NewRollback>) -> Result<Response, Problem> {
    let NewRollback { key, revision, release, force, message, author, dry_run } = rollback;
    let undo = match (key, revision, release) {
        (Some(key), revision, None) => RollbackRequest::Config {
            key: ConfigKey::parse(&key)?,
            revision: revision.map(Revision),
            condition: Condition::Always,
        },
        (None, None, Some(release)) => {
            RollbackRequest::Release { revision: Revision(release), overrides: force }
        }
        _ => return Err(Problem::bad_request("give either key, perhaps with revision, or release")),
    };
    let RollbackResult { revision, restored, running } = call
        .services
        .rollbacks
        .roll_back(&call.caller, undo, ChangeMeta { author, message }, dry_run)
        .await?;
    Ok(sized(restored.len(), 0, move || {
        let changes = restored.into_iter().map(|(key, restored)| Reversal {
            key: key.to_string(),
            restored: restored.map(|revision| revision.0),
        });
        RolledBack {
            revision: revision.map(|revision| revision.0),
            changes: changes.collect(),
            variants: variants(running),
        }
    })
    .await)
}

/// Give new content to some clients
#[utoipa::path(post, path = "/canary", request_body = NewCanary, responses((status = OK, description = "It runs", body = Steered)))]
pub async fn start_canary(Posted(call, canary): Posted<NewCanary>) -> Answer<Steered> {
    let NewCanary {
        key,
        content,
        r#type,
        audience,
        if_revision,
        if_md5,
        if_absent,
        message,
        author,
        validate,
    } = canary;
    let patch = PublishPatch::new(Content::new(content)?, r#type.map(|name| name.0));
    let step = CanaryStep::Start {
        patch: patch.into(),
        audience: parse_audience(audience)?,
        validates: validate,
        base: condition(if_revision, if_md5, if_absent).map_err(Problem::bad_request)?,
    };
    steer(call, &key, step, None, ChangeMeta { author, message }).await
}

/// Let more clients into a canary
///
/// All who are in it stay.
#[utoipa::path(post, path = "/canary/widen", request_body = types::CanaryStep, responses((status = OK, description = "Who is in it now", body = Steered)))]
pub async fn widen_canary(Posted(call, mut step): Posted<types::CanaryStep>) -> Answer<Steered> {
    let audience = parse_audience(step.audience.take().unwrap_or_default())?;
    go_on(call, step, CanaryStep::Widen(audience)).await
}

/// Make a canary the base content, and end it
#[utoipa::path(post, path = "/canary/promote", request_body = types::CanaryStep, responses((status = OK, description = "The release that did it", body = Steered)))]
pub async fn promote_canary(Posted(call, step): Posted<types::CanaryStep>) -> Answer<Steered> {
    let overrides = step.force;
    go_on(call, step, CanaryStep::Promote { overrides, base: Condition::Always }).await
}

/// End a canary, and leave the base content as it is
#[utoipa::path(post, path = "/canary/abort", request_body = types::CanaryStep, responses((status = OK, description = "It has ended", body = Steered)))]
pub async fn abort_canary(Posted(call, step): Posted<types::CanaryStep>) -> Answer<Steered> {
    go_on(call, step, CanaryStep::Abort).await
}

async fn go_on(call: Request, given: types::CanaryStep, step: CanaryStep) -> Answer<Steered> {
    let types::CanaryStep { key, audience: None, if_revision, message, author, .. } = given else {
        return Err(Problem::bad_request("this step is for all clients, and takes no audience"));
    };
    steer(call, &key, step, if_revision.map(Revision), ChangeMeta { author, message }).await
}

async fn steer(
    call: Request,
    key: &str,
    step: CanaryStep,
    expected: Option<Revision>,
    note: ChangeMeta,
) -> Answer<Steered> {
    let CanaryOutcome { revision, audience, base } = call
        .services
        .canaries
        .update_canary(&call.caller, ConfigKey::parse(key)?, step, expected, note)
        .await?;
    let base = base.map(|(revision, origin)| LastChange { revision: revision.0, origin: origin.into() });
    Ok(Json(Steered { revision: revision.0, audience: audience.as_ref().map(Into::into), base }))
}

fn condition(if_revision: Option<u64>, if_md5: Option<String>, if_absent: bool) -> Result<Condition, String> {
    Ok(match (if_revision, if_md5, if_absent) {
        (None, None, false) => Condition::Always,
        (Some(revision), None, false) => Expected::Revision(Revision(revision)).into(),
        (None, Some(md5), false) => {
            Expected::Md5(Md5::parse(&md5).map_err(|cause| cause.to_string())?).into()
        }
        (None, None, true) => Expected::Absent.into(),
        _ => return Err("give at most one of if_revision, if_md5 and if_absent".into()),
    })
}

pub(super) fn variants(running: ActiveVariants) -> Vec<Variant> {
    running.into_iter().map(|(key, name)| Variant { key: key.to_string(), name: name.to_string() }).collect()
}

fn parse_audience(types::Audience { labels, percent }: types::Audience) -> Result<Audience, Problem> {
    Ok(Audience::parse(&labels, percent)?)
}

fn step(change: NewChange) -> Result<ReleaseStep, Problem> {
    let NewChange { key, content, r#type, remove, if_revision, if_md5, if_absent } = change;
    let key = ConfigKey::parse(&key)?;
    let flaw = |cause: &dyn std::fmt::Display| Problem::bad_request(format_args!("{key}: {cause}"));
    let condition = condition(if_revision, if_md5, if_absent).map_err(|cause| flaw(&cause))?;
    let patch = match (content, remove) {
        (Some(text), false) => Some(PublishPatch::new(
            Content::new(text).map_err(|cause| flaw(&cause))?,
            r#type.map(|name| name.0),
        )),
        (None, true) => None,
        _ => return Err(flaw(&"give either content or remove")),
    };
    Ok(ReleaseStep { key, condition, patch })
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_changes_remove_only_what_they_say_to() {
        let samples = [
            r#"{"key":"a/b/c","content":"x","type":"yaml","if_md5":"0cc175b9c0f1b6a831c399e269772661"}"#,
            r#"{"key":"a/b/c","remove":true,"if_revision":7}"#,
        ];
        fuzz::run_on_text(&samples, |json| {
            if let Some(step) = serde_json::from_str(json).ok().and_then(|change| step(change).ok()) {
                assert_eq!(step.patch.is_none(), serde_json::from_str::<NewChange>(json).unwrap().remove);
            }
        });
    }
}
