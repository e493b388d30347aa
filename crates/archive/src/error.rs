use base::budget::OverBudget;
use model::{BulkLimits, FailureKind};

use super::layout::ENTRIES_MAX;

/// Why an archive is refused.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the file is no ZIP archive, or is truncated ({0}); export it again")]
    NotZip(#[from] zip::result::ZipError),
    #[error("the archive holds no config")]
    Empty,
    #[error(
        "the archive is over the limit of {} configs, {} entries or {} MiB unpacked; split it",
        BulkLimits::CONFIGS_MAX,
        ENTRIES_MAX,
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
