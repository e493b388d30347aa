//! The two archive layouts of Nacos, and the limits on an archive.

use model::BulkLimits;

/// Three for each config, because tools add entries for folders, and macOS adds one for each file.
pub const ENTRIES_MAX: usize = 3 * BulkLimits::CONFIGS_MAX;
pub const METADATA_BYTES_MAX: u64 = BulkLimits::BYTES_MAX / 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// The older layout, whose metadata holds only app names.
    V1,
    V2,
}

impl Layout {
    pub(crate) fn with_metadata_named(name: &str) -> Option<Self> {
        [Self::V1, Self::V2].into_iter().find(|layout| layout.metadata_name() == name)
    }

    pub(crate) fn metadata_name(self) -> &'static str {
        match self {
            Self::V1 => ".meta.yml",
            Self::V2 => ".metadata.yml",
        }
    }
}
