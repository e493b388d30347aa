//! Creating, editing and cloning: type, review the diff, publish. All state is in the form, so any node can
//! take the next step, and whatever goes wrong, the typed text comes back.

use axum::Extension;
use axum::response::{IntoResponse, Response};
use base::blocking;
use gateway::ReadOnly;
use maud::{Markup, html};
use model::config::{
    Config, ConfigKey, ConfigType, Content, NamespaceId, PublishPatch, SyntaxError, VariantName,
};
use model::{ApplyError, Revision};
use serde::Deserialize;
use service::{CanaryStep, Missing, ReleaseRequest, ReleaseStep, RolloutTarget, ServiceError};

use super::editor_view::Obstruction;
use super::review::Review;
use super::{editor_view, review};
use crate::console::frame::done;
use crate::console::parts::{Trimmings, difference, other_changes, reach};
use crate::console::side::{Side, Version, as_shown};
use crate::console::visit::{Asked, Unproven, Visit};
use crate::console::{Answer, Trouble, line_ends};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// The config to edit,
    key: String,
    /// and its revision to open if it is deleted, as typed text needs an editor to come back to,
    base: Option<u64>,
    /// or the one to clone,
    source: String,
    /// or where to create one.
    namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    pub namespace: String,
    pub group: String,
    pub data_id: String,
    /// The revision that is edited. `None` creates a config.
    pub base: Option<u64>,
    /// The version that is cloned.
    pub source: Option<String>,
    pub config_type: String,
    pub description: String,
    pub app_name: String,
    pub content: String,
    pub unchecked: bool,
    pub message: String,
    pub labels: String,
    pub percent: String,
    step: Move,
    /// It holds only what is stored, so to leave it loses nothing.
    #[serde(skip)]
    pub is_as_opened: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Move {
    Edit,
    #[default]
    Review,
    Publish,
    Canary,
}

pub async fn open(Asked(v, opening): Asked<Opening>) -> Answer {
    let form = match opening {
        Opening { key, base, .. } if !key.is_empty() => {
            let side = Side::current(&ConfigKey::parse(&key)?);
            let version = match side.find(&v).await? {
                Some(current) => current,
                None => Side { revision: base.map(Revision), ..side }.load(&v).await?,
            };
            v.offer(v.may.write(&version.record.key))?;
            Form { base: Some(version.revision.0), ..Form::of(&version).await }
        }
        Opening { source, .. } if !source.is_empty() => {
            let side = Side::parse(&source)?;
            let version = side.load(&v).await?;
            let mut form = Form::of(&version).await;
            form.clone_from_version(side, &version);
            form
        }
        Opening { namespace, .. } => Form {
            namespace: NamespaceId::new(&namespace)?.to_string(),
            group: "DEFAULT_GROUP".into(),
            ..Form::default()
        },
    };
    v.offer(v.may.write_anywhere())?;
    Ok(editor_view::editor(&v, Form { is_as_opened: true, ..form }, None).await)
}

pub async fn submit(Unproven { visit: v, mut form, proof }: Unproven<Form>) -> Response {
    let gone_on = match proof {
        Err(trouble) => Err(trouble.into()),
        Ok(()) if form.step == Move::Edit => {
            return (Extension(ReadOnly), editor_view::editor(&v, form, None).await).into_response();
        }
        Ok(()) => go_on(&v, &mut form).await,
    };
    match gone_on {
        Ok(response) => response,
        Err(obstruction) => {
            (obstruction.status(), editor_view::editor(&v, form, Some(obstruction)).await).into_response()
        }
    }
}

async fn go_on(v: &Visit, form: &mut Form) -> Result<Response, Obstruction> {
    let key = ConfigKey::new(form.namespace.trim(), form.group.trim(), form.data_id.trim())?;
    let current = unchanged(v, &key, form).await?;
    v.offer(v.may.write(&key))?;
    let source = match &form.source {
        Some(source) => Some(Side::parse(source)?.load(v).await?),
        None => None,
    };
    let patch = form.patch(current.as_ref(), source).await?;
    let (note, validates, condition) = (v.note(&form.message), !form.unchecked, as_shown(form.base));
    if form.step == Move::Canary {
        let audience = super::canary::audience(&form.labels, &form.percent)?;
        let step = CanaryStep::Start { patch: patch.into(), audience, validates, base: condition };
        let started = v.services.canaries.update_canary(&v.caller, key.clone(), step, None, note).await;
        unless_overtaken(v, &key, form, started).await?;
        return Ok(done("rollout", &[("key", &key.to_string())], "started"));
    }

    // Enter in the message presses Publish, which one who has named some clients does not mean.
    let is_torn = form.step == Move::Publish && form.names_clients();
    let dry_run = form.step != Move::Publish || is_torn;
    let stored = current.as_ref().map(|version| &version.record.config);
    let new = patch.clone().apply_to(&key, stored);
    let steps = vec![ReleaseStep { key: key.clone(), condition, patch: Some(patch) }];
    let released =
        v.services.releases.release(&v.caller, ReleaseRequest { note, steps, validates, dry_run }).await;
    let (_, running) = unless_overtaken(v, &key, form, released).await?;
    match (dry_run, v.may.read(&key)) {
        (false, true) => return Ok(done("config", &[("key", &key.to_string())], "published")),
        (false, false) => return Ok(done("./", &[], "published")),
        (true, _) => {}
    }

    let diff = difference(v.language, current.as_ref().map(Version::text), Some(new.content.as_str())).await;
    let (new, warning) = {
        let key = key.clone();
        blocking::sized(new.content.as_bytes().len(), move || {
            let warning = syntax::check_publication(&key, &new).ok().flatten().filter(|_| validates);
            (new, warning)
        })
        .await
    };
    let review = Review {
        changes_notes: new.details.app_name.is_some() || new.details.description.is_some(),
        changes: html! { @if let Some(warning) = warning { (warn(v, &warning)) } (other_changes(v, stored, &Trimmings::of_publication(&new))) (diff) },
        reach: if v.may.read(&key) {
            reach(v, RolloutTarget::Configs([key.clone()].into()), None).await?
        } else {
            html! {}
        },
        offers_canary: form.base.is_some() && !running.iter().any(|(_, name)| *name == VariantName::Canary),
        is_torn,
        key,
    };
    let (v, form) = (v.clone(), std::mem::take(form));
    let page = blocking::sized(form.content.len(), move || review::show(&v, &form, review)).await;
    Ok((Extension(ReadOnly), page).into_response())
}

fn warn(v: &Visit, warning: &SyntaxError) -> Markup {
    html! {
        div.notice.warm role="status" {
            strong { (v.t("Some applications cannot read this", "部分应用无法读取此内容")) }
            p lang="en" { (warning) }
        }
    }
}

/// A write that has lost a race shows who has won it.
async fn unless_overtaken<T>(
    v: &Visit,
    key: &ConfigKey,
    form: &mut Form,
    outcome: Result<T, ServiceError>,
) -> Result<T, Obstruction> {
    if matches!(outcome, Err(ServiceError::Refused(ApplyError::ConditionFailed { .. }))) {
        unchanged(v, key, form).await?;
    }
    Ok(outcome?)
}

/// The config, if it is as the form began. Otherwise the form moves on to what is there, having shown it.
async fn unchanged(v: &Visit, key: &ConfigKey, form: &mut Form) -> Result<Option<Version>, Obstruction> {
    // To create a config takes no right to read it. The condition of the write tells if it exists.
    if form.base.is_none() && !v.may.read(key) {
        return Ok(None);
    }
    let current = Side::current(key).find(v).await?;
    let Some(base) = form.base else {
        return current.map_or(Ok(None), |theirs| Err(Obstruction::Taken(theirs.into())));
    };
    if current.as_ref().is_some_and(|current| current.revision.0 == base) {
        return Ok(current);
    }
    let began = match Side::current(key).at(Revision(base)).load(v).await {
        Err(ServiceError::Missing(Missing::Version(..))) => None,
        loaded => Some(loaded?),
    };
    match current {
        Some(theirs) => {
            let diff = difference(v.language, began.as_ref().map(Version::text), Some(theirs.text())).await;
            let (was, is) = (began.as_ref().map(|began| &began.record.config), &theirs.record.config);
            let trimmings = Trimmings { details: is.details.clone().into(), ..Trimmings::of_version(is) };
            let changes = html! { (other_changes(v, was, &trimmings)) (diff) };
            if let Some(was) = was {
                form.take_over_notes(was, is);
            }
            form.base = Some(theirs.revision.0);
            Err(Obstruction::Overtaken { theirs: theirs.into(), changes })
        }
        None => {
            form.base = None;
            if let Some(began) = began {
                form.clone_from_version(Side::current(key), &began);
            }
            Err(Obstruction::Deleted)
        }
    }
}

impl Form {
    async fn of(version: &Version) -> Self {
        let (key, config) = (&version.record.key, &version.record.config);
        let text = version.text().to_owned();
        let content = blocking::sized(text.len(), move || line_ends::for_editing(&text)).await;
        Self {
            namespace: key.namespace().into(),
            group: key.group().into(),
            data_id: key.data_id().into(),
            config_type: config.config_type.name().into(),
            description: config.details.description.clone(),
            app_name: config.details.app_name.clone(),
            content,
            ..Self::default()
        }
    }

    fn clone_from_version(&mut self, side: Side, version: &Version) {
        self.source = Some(side.at(version.revision).to_string());
        // SDKs call all that they publish text, and to choose that would turn the syntax check off.
        if version.record.config.config_type == ConfigType::Text
            && self.config_type == ConfigType::Text.name()
        {
            self.config_type.clear();
        }
    }

    pub fn names_clients(&self) -> bool {
        !self.labels.trim().is_empty() || !self.percent.trim().is_empty()
    }

    /// A field that was not touched follows what someone else has made of it.
    fn take_over_notes(&mut self, was: &Config, is: &Config) {
        for (typed, was, is) in [
            (&mut self.config_type, was.config_type.name(), is.config_type.name()),
            (&mut self.description, &was.details.description, &is.details.description),
            (&mut self.app_name, &was.details.app_name, &is.details.app_name),
        ] {
            if *typed == line_ends::in_one_line(was) {
                *typed = is.into();
            }
        }
    }

    /// What the form has left as it was stays as it is stored.
    async fn patch(
        &self,
        current: Option<&Version>,
        source: Option<Version>,
    ) -> Result<PublishPatch, Trouble> {
        let original = current.or(source.as_ref());
        let (old, typed) = (original.map(Version::text).unwrap_or_default().to_owned(), self.content.clone());
        let cost = (old.len() + typed.len()) * 16;
        let content = Content::new(blocking::sized(cost, move || line_ends::restore(&old, &typed)).await)?;
        let stored = original.map(|version| &version.record.config);
        let mut patch = match &source {
            Some(Version { record, .. }) if record.content == content => {
                PublishPatch::copy_of(record.config.clone(), content)
            }
            Some(Version { record, .. }) => PublishPatch {
                encrypted_data_key: None,
                ..PublishPatch::copy_of(record.config.clone(), content)
            },
            None => PublishPatch::new(content, None),
        };
        let chosen = ConfigType::from_name(&self.config_type);
        patch.config_type =
            chosen.filter(|chosen| current.is_none_or(|now| now.record.config.config_type != *chosen));

        let noted = stored.map(|config| config.details.clone()).unwrap_or_default();
        for (patch, typed, noted) in [
            (&mut patch.details.description, &self.description, noted.description),
            (&mut patch.details.app_name, &self.app_name, noted.app_name),
        ] {
            if *typed != line_ends::in_one_line(&noted) {
                *patch = Some(typed.clone());
            }
        }
        Ok(patch)
    }
}
