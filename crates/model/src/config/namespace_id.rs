//! The id of a namespace.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::validation::{ValidationError, check_name};

const ID_CHARS_MAX: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NamespaceId(String);

impl NamespaceId {
    pub const DEFAULT: &str = "public";

    /// An empty id is that of the default namespace.
    pub fn new(id: &str) -> Result<Self, ValidationError> {
        let id = if id.is_empty() { Self::DEFAULT } else { id };
        check_name("namespace", id, ID_CHARS_MAX)?;
        Ok(Self(id.into()))
    }

    /// Validates nothing, so that stored ids stay readable if the naming rules change.
    pub fn from_stored(id: &str) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_default(&self) -> bool {
        self.0 == Self::DEFAULT
    }
}

impl fmt::Display for NamespaceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
