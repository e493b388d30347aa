//! The ZIP files of export and import: `group/dataId` for each config, and a file of metadata.

mod entries;
mod metadata;
mod pack;
mod unpack;

use base::budget::OverBudget;
use model::{BulkLimits, FailureKind};
pub use pack::{pack, remarks_in};
pub use unpack::{Unpacked, unpack};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Its metadata has only app names.
    V1,
    V2,
}

impl Layout {
    fn with_metadata_named(name: &str) -> Option<Self> {
        [Self::V1, Self::V2].into_iter().find(|layout| layout.metadata_name() == name)
    }

    fn metadata_name(self) -> &'static str {
        match self {
            Self::V1 => ".meta.yml",
            Self::V2 => ".metadata.yml",
        }
    }
}

/// Why an archive is refused.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the file is no ZIP archive, or is cut short ({0}); export it again")]
    NoZip(#[from] zip::result::ZipError),
    #[error("the archive holds no config")]
    Empty,
    #[error(
        "the archive is over the limit of {} configs, {} entries or {} MiB unpacked; split it",
        BulkLimits::CONFIGS_MAX,
        entries::ENTRIES_MAX,
        BulkLimits::BYTES_MAX >> 20
    )]
    TooLarge,
    #[error("{name:.600}: {cause:.600}")]
    Metadata { name: String, cause: String },
    #[error("{name:.600}: {cause:.600}")]
    Entry { name: String, cause: String },
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

impl ArchiveError {
    pub fn kind(&self) -> FailureKind {
        if matches!(self, Self::OverBudget(_)) { FailureKind::Unavailable } else { FailureKind::Invalid }
    }
}
