//! Creating, editing and cloning: type, review the diff, publish. All state is in the form, so any node can
//! take the next step, and whatever goes wrong, the typed text comes back.

use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::editor_view::{self, Obstruction};
use crate::blocking;
use crate::console::frame::done;
use crate::console::parts::{difference, reach};
use crate::console::side::{Side, Version};
use crate::console::visit::{Asked, Sent, Visit};
use crate::console::{Answer, Trouble, line_ends};
use crate::domain::{ConfigKey, ConfigType, Content, Draft, Expected, NamespaceId, Refusal, Revision};
use crate::service::{CanaryStep, ReleaseRequest, ServiceError, Step, Subject};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// The config to edit,
    key: String,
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
        Opening { key, .. } if !key.is_empty() => {
            let version = Side::current(&ConfigKey::parse(&key)?).load(&v).await?;
            Form { base: Some(version.revision.0), ..Form::of(&version) }
        }
        Opening { source, .. } if !source.is_empty() => {
            let side = Side::parse(&source)?;
            let version = side.load(&v).await?;
            Form { source: Some(side.at(version.revision).to_string()), ..Form::of(&version) }
        }
        Opening { namespace, .. } => Form {
            namespace: NamespaceId::new(&namespace)?.to_string(),
            group: "DEFAULT_GROUP".into(),
            ..Form::default()
        },
    };
    Ok(editor_view::editor(&v, form, None).await)
}

pub async fn submit(Sent(v, mut form): Sent<Form>) -> Response {
    if form.step == Move::Edit {
        return editor_view::editor(&v, form, None).await;
    }
    match go_on(&v, &mut form).await {
        Ok(response) => response,
        Err(obstruction) => {
            (obstruction.status(), editor_view::editor(&v, form, Some(obstruction)).await).into_response()
        }
    }
}

async fn go_on(v: &Visit, form: &mut Form) -> Result<Response, Obstruction> {
    let key = ConfigKey::new(form.namespace.trim(), form.group.trim(), form.data_id.trim())?;
    let current = unchanged(v, &key, form).await?;
    let source = match &form.source {
        Some(source) => Some(Side::parse(source)?.load(v).await?),
        None => None,
    };
    let draft = form.draft(current.as_ref(), source).await?;
    let (note, validates) = (v.note(&form.message), !form.unchecked);
    if form.step == Move::Canary {
        let audience = super::canary::audience(&form.labels, &form.percent)?;
        let step = CanaryStep::Start { draft: draft.into(), audience, validates };
        v.service.steer_canary(&v.caller, key.clone(), step, None, note).await?;
        return Ok(done("/console/rollout", &[("key", &key.to_string())], "started"));
    }

    let (content, dry_run) = (draft.content.clone(), form.step != Move::Publish);
    let condition = form.base.map_or(Expected::Absent, |base| Expected::Revision(Revision(base))).into();
    let steps = vec![Step { key: key.clone(), condition, draft: Some(draft) }];
    let released = v.service.release(&v.caller, ReleaseRequest { note, steps, validates, dry_run }).await;
    if matches!(released, Err(ServiceError::Refused(Refusal::ConditionFailed { .. }))) {
        unchanged(v, &key, form).await?;
    }
    let (_, running) = released?;
    if !dry_run {
        return Ok(done("/console/config", &[("key", &key.to_string())], "published"));
    }
    let diff = difference(v.language, current.as_ref().map(Version::text), Some(content.as_str())).await;
    let reach = reach(v, Subject::Config(key.clone()), None).await?;
    let old_type = current.map(|version| version.record.config.config_type);
    Ok(editor_view::review(v, &key, form, old_type, &running, [diff, reach]))
}

/// The config, if it is as the form began. Otherwise the form moves on to what is there, having shown it.
async fn unchanged(v: &Visit, key: &ConfigKey, form: &mut Form) -> Result<Option<Version>, Obstruction> {
    let current = Side::current(key).find(v).await?;
    let Some(base) = form.base else {
        return current.map_or(Ok(None), |theirs| Err(Obstruction::Taken(theirs.into())));
    };
    match current {
        Some(current) if current.revision.0 == base => Ok(Some(current)),
        Some(theirs) => {
            let began = Side::current(key).at(Revision(base)).load(v).await.ok();
            let changes =
                difference(v.language, began.as_ref().map(Version::text), Some(theirs.text())).await;
            form.base = Some(theirs.revision.0);
            Err(Obstruction::Overtaken { theirs: theirs.into(), changes })
        }
        None => {
            (form.base, form.source) = (None, Some(Side::current(key).at(Revision(base)).to_string()));
            Err(Obstruction::Deleted)
        }
    }
}

impl Form {
    fn of(version: &Version) -> Self {
        let (key, config) = (&version.record.key, &version.record.config);
        Self {
            namespace: key.namespace().into(),
            group: key.group().into(),
            data_id: key.data_id().into(),
            config_type: config.config_type.name().into(),
            description: config.details.description.clone(),
            app_name: config.details.app_name.clone(),
            content: line_ends::for_editing(version.text()),
            ..Self::default()
        }
    }

    /// What the form has left as it was stays as it is stored.
    async fn draft(&self, current: Option<&Version>, source: Option<Version>) -> Result<Draft, Trouble> {
        let original = current.or(source.as_ref());
        let (old, typed) = (original.map(Version::text).unwrap_or_default().to_owned(), self.content.clone());
        let content =
            Content::new(blocking::sized(typed.len() * 16, move || line_ends::restore(&old, &typed)).await)?;
        let stored = original.map(|version| &version.record.config);
        let mut draft = match &source {
            Some(Version { record, .. }) if record.content == content => {
                Draft::copy_of(record.config.clone(), content)
            }
            Some(Version { record, .. }) => {
                Draft { encrypted_data_key: None, ..Draft::copy_of(record.config.clone(), content) }
            }
            None => Draft::new(content, None),
        };
        let chosen = ConfigType::from_name(&self.config_type);
        draft.config_type =
            chosen.filter(|chosen| current.is_none_or(|now| now.record.config.config_type != *chosen));

        let noted = stored.map(|config| config.details.clone()).unwrap_or_default();
        for (patch, typed, noted) in [
            (&mut draft.details.description, &self.description, noted.description),
            (&mut draft.details.app_name, &self.app_name, noted.app_name),
        ] {
            // A field of one line drops the line ends that it is given.
            if *typed != line_ends::for_editing(&noted).replace('\n', "") {
                *patch = Some(typed.clone());
            }
        }
        Ok(draft)
    }
}
