//! Why a call gets an error code, and why a connection ends.

use std::io;

use base::budget::OverBudget;
use model::auth::Denied;
use service::ServiceError;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the field {0} is missing")]
    MissingField(&'static str),
    #[error("the field {0} has a value of the wrong kind")]
    InvalidField(&'static str),
    #[error("the body does not have the checksum in bodyCrc32; send it again")]
    Checksum,
    #[error("the body is not the JSON that this call takes: {:.300}", .0.to_string())]
    Json(#[from] serde_json::Error),
    #[error("the compressed body cannot be read: {0}")]
    Compressed(#[from] io::Error),
    #[error("request type {0} not supported")]
    UnknownCode(i32),
    #[error(transparent)]
    Service(#[from] ServiceError),
}

impl From<OverBudget> for CallError {
    fn from(cause: OverBudget) -> Self {
        Self::Service(cause.into())
    }
}

impl From<Denied> for CallError {
    fn from(cause: Denied) -> Self {
        Self::Service(cause.into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectionEnd {
    #[error("the client has closed it")]
    ByClient,
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("it was idle or too slow")]
    TimedOut,
    #[error("a read cannot be answered: {0}")]
    Unanswered(ServiceError),
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for ConnectionEnd {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        if matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) {
            Self::ByClient
        } else {
            Self::Io(error)
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("its frame has a {part} of {bytes} bytes, and the limit is {limit}")]
    TooLarge { part: &'static str, bytes: usize, limit: usize },
    #[error("it does not speak RocketMQ's remoting protocol")]
    Prefix,
    #[error("its frame has a malformed header")]
    Header,
}
