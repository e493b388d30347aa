//! The Nacos protocols. They translate to and from the service, and decide nothing else.

mod group_key;
pub mod grpc;
pub mod http;
mod listens;
mod parameters;
mod writes;
use model::ValidationError;
use model::auth::Denied;
use service::ServiceError;

/// The header in which a client asks for the variant with a tag, on both protocols.
const TAG_HEADER: &str = "Vipserver-Tag";

/// Why a request was not carried out. Each protocol has its own codes for these.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Malformed(String),
    /// Clients and scripts know it by these words alone.
    #[error("Cas publish fail, server md5 may have changed.")]
    CompareFailed,
    #[error(transparent)]
    Service(#[from] ServiceError),
}

impl From<ValidationError> for Failure {
    fn from(invalid: ValidationError) -> Self {
        Self::Service(invalid.into())
    }
}

/// The words of Nacos. A Terraform provider logs in again on those for an expired token, and no others.
fn headline(denied: &Denied) -> &'static str {
    match denied {
        Denied::NoAccounts
        | Denied::NoCredentials
        | Denied::WrongPassword
        | Denied::WrongSecret
        | Denied::TooManyLogins => "user not found!",
        Denied::BadToken => "token invalid!",
        Denied::ExpiredToken => "token expired!",
        Denied::NotGranted { .. } => "authorization failed!",
    }
}
