//! The Nacos protocols. They translate to and from the service, and decide nothing else.

pub mod grpc;
pub mod http;
mod writes;

use crate::domain::Invalid;
use crate::service::ServiceError;

/// Clients and scripts know a failed compare-and-set by these words alone.
const CAS_FAILED: &str = "Cas publish fail, server md5 may have changed.";

/// Why a request was not carried out. Each protocol has its own codes for these.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Malformed(String),
    #[error("{0} is not served here")]
    NotServed(String),
    #[error(transparent)]
    Service(#[from] ServiceError),
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::Service(invalid.into())
    }
}
