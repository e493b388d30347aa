//! What an operator sets for one instance. It takes precedence over whatever the provider registers.

use serde::{Deserialize, Serialize};

use crate::naming::instance::{Instance, Weight};
use crate::naming::metadata::Metadata;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    pub weight: Option<Weight>,
    pub is_enabled: Option<bool>,
    pub metadata: Metadata,
    /// When the instance left. It is `None` while the instance is listed, and before it first is.
    pub left_ms: Option<u64>,
}

/// A change to an override. What it does not name stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OverridePatch {
    /// Whether the earlier override is dropped first.
    pub resets: bool,
    pub weight: Option<Weight>,
    pub is_enabled: Option<bool>,
    pub metadata: Option<MetadataEdit>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum MetadataEdit {
    Replace(Metadata),
    Merge(Metadata),
    /// Only the names count. What the provider has registered under them shows again.
    Remove(Metadata),
}

impl Override {
    pub(crate) fn applied_to(&self, instance: &Instance) -> Instance {
        Instance {
            weight: self.weight.unwrap_or(instance.weight),
            is_enabled: self.is_enabled.unwrap_or(instance.is_enabled),
            metadata: instance.metadata.overlaid_with(&self.metadata),
            ..instance.clone()
        }
    }

    /// Returns `None` if nothing is left to override.
    pub(crate) fn patched(self, patch: &OverridePatch) -> Option<Self> {
        let base = if patch.resets { Self { left_ms: self.left_ms, ..Self::default() } } else { self };
        let metadata = match &patch.metadata {
            None => base.metadata,
            Some(MetadataEdit::Replace(new)) => new.clone(),
            Some(MetadataEdit::Merge(added)) => base.metadata.overlaid_with(added),
            Some(MetadataEdit::Remove(names)) => base.metadata.without(|name| names.get(name).is_some()),
        };
        let (weight, is_enabled) = (patch.weight.or(base.weight), patch.is_enabled.or(base.is_enabled));
        let is_empty = weight.is_none() && is_enabled.is_none() && metadata.is_empty();
        (!is_empty).then_some(Self { weight, is_enabled, metadata, left_ms: base.left_ms })
    }
}
