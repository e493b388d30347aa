use crate::consensus::WriteFailure;
use crate::domain::Invalid;
use crate::push::TooManyListens;

/// Why a call failed. Only after `UnknownOutcome` may a write have taken effect.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    TooManyListens(#[from] TooManyListens),
    #[error("the config is not as the write expected; read it again and retry")]
    ConditionFailed,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(
        "no majority confirmed the write in time, and it may still take effect; read before you write again"
    )]
    UnknownOutcome,
}

/// This node cannot serve the call now. Nothing has changed, so trying again is safe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("this node is not in touch with a majority of its cluster; retry, or use another node")]
    NoQuorum,
    #[error("this node is catching up with its cluster; retry, or use another node")]
    Behind,
    #[error("this node is still joining its cluster; retry, or use another node")]
    Joining,
    #[error("this node is shutting down; use another node")]
    Draining,
    #[error("this node has too many writes under way; retry later")]
    Overloaded,
    #[error("this node, or most of its cluster, is short of disk space; free some, or use another node")]
    DiskLow,
    #[error("this node cannot read its data, and its log says why; use another node")]
    Storage,
}

impl From<WriteFailure> for ServiceError {
    fn from(failure: WriteFailure) -> Self {
        match failure {
            WriteFailure::Invalid(invalid) => invalid.into(),
            WriteFailure::Overloaded => Unavailable::Overloaded.into(),
            WriteFailure::DiskLow => Unavailable::DiskLow.into(),
            WriteFailure::NoQuorum => Unavailable::NoQuorum.into(),
            WriteFailure::Unknown => Self::UnknownOutcome,
        }
    }
}
