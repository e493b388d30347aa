//! What one revision did, in brief.

use super::{Config, ConfigKey, ConfigType, Content, Event, Md5, Origin, Revision, VariantName};

pub struct Release {
    pub revision: Revision,
    pub origin: Origin,
    pub alterations: Vec<Alteration>,
}

pub struct Alteration {
    pub key: ConfigKey,
    pub variant: Option<VariantName>,
    /// The version that it replaced or removed.
    pub previous: Option<Revision>,
    /// `None` for a removal.
    pub published: Option<Gist>,
    /// Only where it is asked for.
    pub content: Option<Content>,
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
            key: event.key,
            previous: event.before.map(|before| before.config.version.revision),
            published: event.after.map(|after| gist(after.config)),
            content,
        });
    }
}
