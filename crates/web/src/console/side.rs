//! Names one version in a link: a key, and perhaps `@variant` and `@revision`.

use std::fmt;

use model::Revision;
use model::config::{Condition, ConfigKey, Expected, Record, VariantName};
use service::{AtRevision, Missing, ServiceError};

use super::Trouble;
use super::visit::Visit;

#[derive(Clone)]
pub struct Side {
    pub key: ConfigKey,
    pub variant: Option<VariantName>,
    /// `None` for the current one.
    pub revision: Option<Revision>,
}

/// What a side holds.
pub struct Version {
    /// The one that a condition names.
    pub revision: Revision,
    pub record: Record,
}

impl Side {
    pub fn current(key: &ConfigKey) -> Self {
        Self { key: key.clone(), variant: None, revision: None }
    }

    pub fn canary(key: &ConfigKey) -> Self {
        Self { variant: Some(VariantName::Canary), ..Self::current(key) }
    }

    pub fn at(self, revision: Revision) -> Self {
        Self { revision: Some(revision), ..self }
    }

    pub fn parse(text: &str) -> Result<Self, Trouble> {
        let mut parts = text.split('@');
        let mut side = Self::current(&ConfigKey::parse(parts.next().unwrap_or_default())?);
        for part in parts {
            match part.parse() {
                Ok(revision) => side.revision = Some(Revision(revision)),
                Err(_) => {
                    side.variant =
                        Some(VariantName::parse(part).ok_or_else(|| Trouble::malformed("a version"))?)
                }
            }
        }
        Ok(side)
    }

    pub async fn load(&self, visit: &Visit) -> Result<Version, ServiceError> {
        let Self { key, variant, revision } = self.clone();
        let AtRevision { counters, found } =
            visit.services.history.version(&visit.caller, key, variant, revision).await?;
        Ok(Version { revision: revision.unwrap_or(counters.revision_of(&found.config)), record: found })
    }

    /// `None` if there is no such config or variant now.
    pub async fn find(&self, visit: &Visit) -> Result<Option<Version>, ServiceError> {
        match self.load(visit).await {
            Err(ServiceError::Missing(Missing::Config(_) | Missing::Variant(..))) => Ok(None),
            loaded => loaded.map(Some),
        }
    }
}

/// That a config is still as a page showed it: at this revision, or absent.
pub fn as_shown(revision: Option<u64>) -> Condition {
    revision.map_or(Expected::Absent, |revision| Expected::Revision(Revision(revision))).into()
}

impl Version {
    pub fn text(&self) -> &str {
        self.record.content.as_str()
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(f)?;
        self.variant.iter().try_for_each(|name| write!(f, "@{name}"))?;
        self.revision.iter().try_for_each(|revision| write!(f, "@{revision}"))
    }
}
