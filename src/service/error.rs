use super::Bulk;
use super::folders::NeedsForce;
use crate::access::Denied;
use crate::budget::OverBudget;
use crate::consensus::{Exclusion, WriteFailure};
use crate::domain::{
    AccountRefusal, ConfigId, ConfigKey, Invalid, Refusal, Revision, UnknownNamespace, VariantName,
};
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
    #[error(transparent)]
    Missing(#[from] Missing),
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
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

/// What a caller can do about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Invalid,
    Syntax,
    Denied,
    NotFound,
    Conflict,
    Gone,
    TooFast,
    Unavailable,
    UnknownOutcome,
}

impl ServiceError {
    pub fn kind(&self) -> FailureKind {
        match self {
            Self::Invalid(Invalid::Syntax(..)) => FailureKind::Syntax,
            Self::TooFast { .. } | Self::Denied(Denied::TooManyLogins) => FailureKind::TooFast,
            Self::Denied(_) | Self::Refused(Refusal::Revoked) => FailureKind::Denied,
            Self::Unavailable(_) | Self::Refused(Refusal::StageExpired) => FailureKind::Unavailable,
            Self::UnknownOutcome | Self::Refused(Refusal::MayBeRetry) => FailureKind::UnknownOutcome,
            Self::Missing(_)
            | Self::Refused(
                Refusal::NoSuchNamespace(_)
                | Refusal::Account(AccountRefusal::NoSuchUser(_) | AccountRefusal::NoSuchRole(_)),
            ) => FailureKind::NotFound,
            Self::Obstacle(Obstacle::CursorLost { .. } | Obstacle::ReleaseForgotten { .. }) => {
                FailureKind::Gone
            }
            Self::Refused(_) | Self::Obstacle(_) => FailureKind::Conflict,
            _ => FailureKind::Invalid,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error("there is no config {0}")]
    Config(ConfigKey),
    #[error(transparent)]
    Namespace(UnknownNamespace),
    #[error("{0} has no {1}")]
    Variant(ConfigKey, VariantName),
    #[error("{0} has no version of revision {1}, or it is no longer kept; take one from its history")]
    Version(ConfigKey, Revision),
    #[error("{0} has no version before its last change; remove it, or name a revision from its history")]
    EarlierVersion(ConfigKey),
    #[error("revision {0} changed no config; take one from a config's history")]
    Release(Revision),
}

/// The call is sound, and the state of the store rules it out.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("{0} has a canary already; promote or abort that first")]
    CanaryRuns(ConfigKey),
    #[error("{0} has a canary; abort that, or name the revision that its formal content is to go back to")]
    CanaryInTheWay(ConfigKey),
    #[error("a canary takes the type of {0}, and cannot make it plain text; leave the type out")]
    CanaryType(ConfigKey),
    #[error("the canary of {key} is at {percent}% already; to narrow it, abort it and start again")]
    Narrower { key: ConfigKey, percent: u8 },
    #[error(
        "{0} has changed since its canary began, and promoting would undo that; start the canary again, or force it"
    )]
    Overtaken(ConfigKey),
    #[error(
        "{key} has changed since the release {revision}, and rolling back would undo that too; roll back the later change first, or force it"
    )]
    ChangedSince { key: ConfigKey, revision: Revision },
    #[error("{0} has changed since the preview, and nothing is imported; preview again")]
    Unforeseen(ConfigKey),
    #[error("a config has changed since the folder was compared, and nothing is published; apply it again")]
    StalePlan,
    #[error(transparent)]
    NeedsForce(NeedsForce),
    #[error("revision {0} changed only a canary, a beta or a tag; abort or stop that instead")]
    OnlyVariants(Revision),
    #[error(
        "the release {revision} may no longer be kept whole, as only those after {last_forgotten} are; use the history of each config"
    )]
    ReleaseForgotten { revision: Revision, last_forgotten: Revision },
    #[error(
        "the changes after revision {cursor} are {}, and a feed can go on from {earliest} to {latest}; begin with the oldest that is kept, or read the configs again and follow from the revision of that answer",
        if cursor < earliest { "no longer kept" } else { "unknown to this cluster" }
    )]
    CursorLost { cursor: Revision, earliest: Revision, latest: Revision },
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
    #[error("this node has as many change feeds as it takes; use another node")]
    TooManyFeeds,
    #[error(transparent)]
    OverBudget(OverBudget),
}

impl From<OverBudget> for ServiceError {
    fn from(cause: OverBudget) -> Self {
        Unavailable::OverBudget(cause).into()
    }
}

/// The cause is for the operator, and not for the caller.
impl From<std::io::Error> for ServiceError {
    fn from(error: std::io::Error) -> Self {
        if error.get_ref().is_some_and(|cause| cause.is::<OverBudget>()) {
            return OverBudget.into();
        }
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
