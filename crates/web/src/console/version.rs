//! References to a version of a config, as links carry them: `key[@variant][@revision]`.

use std::fmt;

use model::Revision;
use model::config::{Condition, ConfigKey, Expected, Record, VariantName};
use service::{AtRevision, Missing, ServiceError};

use super::context::RequestContext;
use super::error::PageError;

#[derive(Clone)]
pub struct VersionRef {
    pub key: ConfigKey,
    pub variant: Option<VariantName>,
    /// `None` for the current version.
    pub revision: Option<Revision>,
}

/// The version that a [`VersionRef`] resolves to.
pub struct Version {
    /// The revision to use in a conditional write.
    pub revision: Revision,
    pub record: Record,
}

impl VersionRef {
    pub fn current(key: &ConfigKey) -> Self {
        Self { key: key.clone(), variant: None, revision: None }
    }

    pub fn canary(key: &ConfigKey) -> Self {
        Self { variant: Some(VariantName::Canary), ..Self::current(key) }
    }

    pub fn at(self, revision: Revision) -> Self {
        Self { revision: Some(revision), ..self }
    }

    pub fn parse(text: &str) -> Result<Self, PageError> {
        let mut parts = text.split('@');
        let mut reference = Self::current(&ConfigKey::parse(parts.next().unwrap_or_default())?);
        for part in parts {
            match part.parse() {
                Ok(revision) => reference.revision = Some(Revision(revision)),
                Err(_) => {
                    reference.variant =
                        Some(VariantName::parse(part).ok_or_else(|| PageError::malformed("a version"))?)
                }
            }
        }
        Ok(reference)
    }

    pub async fn load(&self, cx: &RequestContext) -> Result<Version, ServiceError> {
        let Self { key, variant, revision } = self.clone();
        let AtRevision { counters, found } =
            cx.services.history.version(&cx.caller, key, variant, revision).await?;
        Ok(Version { revision: revision.unwrap_or(counters.revision_of(&found.config)), record: found })
    }

    /// `None` if there is no such config or variant now.
    pub async fn find(&self, cx: &RequestContext) -> Result<Option<Version>, ServiceError> {
        match self.load(cx).await {
            Err(ServiceError::Missing(Missing::Config(_) | Missing::Variant(..))) => Ok(None),
            loaded => loaded.map(Some),
        }
    }
}

/// The write condition that a config is still as a page showed it: at this revision, or absent.
pub fn expect_revision(revision: Option<u64>) -> Condition {
    revision.map_or(Expected::Absent, |revision| Expected::Revision(Revision(revision))).into()
}

impl Version {
    pub fn text(&self) -> &str {
        self.record.content.as_str()
    }
}

impl fmt::Display for VersionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(f)?;
        self.variant.iter().try_for_each(|name| write!(f, "@{name}"))?;
        self.revision.iter().try_for_each(|revision| write!(f, "@{revision}"))
    }
}
