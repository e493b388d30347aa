use super::Bulk;
use crate::access::Denied;
use crate::consensus::{Exclusion, WriteFailure};
use crate::domain::{ConfigId, Invalid, Refusal};
use crate::metrics::METRICS;
use crate::push::{TooManyListens, WatchLimit};

/// Why a call failed. Only after `UnknownOutcome` may a write have taken effect.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    TooManyListens(#[from] TooManyListens),
    #[error(transparent)]
    WatchLimit(#[from] WatchLimit),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "that is over the {} configs or {} MiB that one call can move; take fewer at a time",
        Bulk::CONFIGS_MAX,
        Bulk::BYTES_MAX >> 20
    )]
    TooMuch,
    #[error("no config has the id {}; list the configs again", .0.0)]
    NoSuchId(ConfigId),
    #[error("that history entry belongs to another config; check the data id, group and namespace")]
    EventOfAnotherConfig,
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("this client has made its {limit} {what} a second; slow down")]
    TooFast { what: &'static str, limit: u32 },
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
    #[error("{0}; use another node")]
    Excluded(Exclusion),
    #[error("not all members know this kind of command yet; finish the upgrade, with all members up")]
    Upgrading,
    #[error("this node has more than its share of connections; use another node")]
    Rebalancing,
}

/// The cause is for the operator, and not for the caller.
impl From<std::io::Error> for ServiceError {
    fn from(error: std::io::Error) -> Self {
        tracing::error!("cannot read the state: {error}");
        METRICS.nacos.storage_failures.inc();
        Unavailable::Storage.into()
    }
}

impl From<WriteFailure> for ServiceError {
    fn from(failure: WriteFailure) -> Self {
        match failure {
            WriteFailure::Invalid(invalid) => invalid.into(),
            WriteFailure::Overloaded => {
                METRICS.shed.inc();
                Unavailable::Overloaded.into()
            }
            WriteFailure::DiskLow => Unavailable::DiskLow.into(),
            WriteFailure::Excluded(cause) => Unavailable::Excluded(cause).into(),
            WriteFailure::Upgrading => Unavailable::Upgrading.into(),
            WriteFailure::NoQuorum => Unavailable::NoQuorum.into(),
            WriteFailure::Unknown => Self::UnknownOutcome,
        }
    }
}
