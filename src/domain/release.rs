//! What one revision did, in brief.

use super::{
    Audience, Config, ConfigKey, ConfigType, Content, Edition, Event, Intent, Md5, Origin, Revision, Rule,
    VariantName,
};

pub struct Release {
    pub revision: Revision,
    pub origin: Origin,
    pub alterations: Vec<Alteration>,
}

pub struct Alteration {
    pub key: ConfigKey,
    pub variant: Option<VariantName>,
    /// `None` for a plain publish or removal.
    pub kind: Option<ChangeKind>,
    /// The version that it replaced or removed.
    pub previous: Option<Revision>,
    /// `None` for a removal.
    pub published: Option<Gist>,
    /// Only where it is asked for.
    pub content: Option<Content>,
}

/// Which step of a rollback or a canary a change was.
pub enum ChangeKind {
    /// With who is in it after the step, as in the next.
    StartCanary(Audience),
    WidenCanary(Audience),
    Recorded(Intent),
}

impl ChangeKind {
    pub fn of(event: &Event) -> Option<Self> {
        match (&event.before, &event.after) {
            (before, Some(Edition { rule: Some(Rule::Canary(canary)), .. })) => {
                let kind = if before.is_some() { Self::WidenCanary } else { Self::StartCanary };
                Some(kind(canary.audience.clone()))
            }
            _ => event.intent.map(Self::Recorded),
        }
    }
}

pub struct Gist {
    pub md5: Md5,
    pub config_type: ConfigType,
    pub bytes: u64,
}

impl Release {
    pub fn of(event: Event, content: Option<Content>) -> Self {
        let (revision, origin) = (event.version.revision, event.origin.clone());
        let mut release = Self { revision, origin, alterations: Vec::new() };
        release.add(event, content);
        release
    }

    /// `event` must be of this revision.
    pub fn add(&mut self, event: Event, content: Option<Content>) {
        let gist = |Config { md5, config_type, bytes, .. }| Gist { md5, config_type, bytes };
        self.alterations.push(Alteration {
            variant: event.variant(),
            kind: ChangeKind::of(&event),
            key: event.key,
            previous: event.before.map(|before| before.config.version.revision),
            published: event.after.map(|after| gist(after.config)),
            content,
        });
    }
}
