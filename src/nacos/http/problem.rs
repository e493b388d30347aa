//! The status and code of each failure.

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::api::{envelope, plain_text};
use crate::domain::{Invalid, Refusal};
use crate::nacos::Failure;
use crate::service::{ServiceError, Unavailable};

/// A status, and the code and title that go with it from v2 on.
#[derive(Debug, Clone, Copy)]
pub struct Kind(StatusCode, pub u32, pub &'static str);

impl Kind {
    const MISSING: Self = Self(StatusCode::BAD_REQUEST, 10000, "parameter missing");
    const DENIED: Self = Self(StatusCode::FORBIDDEN, 10001, "access denied");
    pub const INVALID: Self = Self(StatusCode::BAD_REQUEST, 20002, "parameter validate error");
    pub const TOO_LARGE: Self = Self(StatusCode::PAYLOAD_TOO_LARGE, 20002, "parameter validate error");
    pub const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, 20004, "resource not found");
    const COMPARE_FAILED: Self = Self(StatusCode::INTERNAL_SERVER_ERROR, 20005, "resource conflict");
    const CONFLICT: Self = Self(StatusCode::CONFLICT, 20005, "resource conflict");
    const TOO_MANY_VARIANTS: Self = Self(StatusCode::BAD_REQUEST, 20010, "too many gray versions");
    const BAD_NAMESPACE: Self = Self(StatusCode::BAD_REQUEST, 22000, "illegal namespace");
    pub const NO_NAMESPACE: Self = Self(StatusCode::NOT_FOUND, 22001, "namespace not exist");
    const OVER_CONFIG_QUOTA: Self = Self(StatusCode::TOO_MANY_REQUESTS, 5033, "over quota");
    const OVER_SIZE_QUOTA: Self = Self(StatusCode::TOO_MANY_REQUESTS, 5034, "over quota");
    pub const NOT_SERVED: Self = Self(StatusCode::NOT_IMPLEMENTED, 30000, "server error");
    // The Java 1.x SDK sends a write again after 500, 502 and 503, and not after 504.
    const UNAVAILABLE: Self = Self(StatusCode::SERVICE_UNAVAILABLE, 30000, "server error");
    const UNKNOWN_OUTCOME: Self = Self(StatusCode::GATEWAY_TIMEOUT, 30000, "server error");

    pub fn because(self, cause: impl ToString) -> Problem {
        Problem { kind: self, cause: cause.to_string() }
    }

    fn of(error: &ServiceError) -> Self {
        match error {
            ServiceError::Invalid(invalid) => match invalid {
                Invalid::Missing { .. } | Invalid::BlankContent => Self::MISSING,
                Invalid::NamespaceIdCharacter { .. }
                | Invalid::Character { .. }
                | Invalid::DefaultNamespace => Self::BAD_NAMESPACE,
                _ => Self::INVALID,
            },
            ServiceError::Refused(refusal) => match refusal {
                Refusal::ConditionFailed(_) => Self::CONFLICT,
                Refusal::TooManyVariants(_) => Self::TOO_MANY_VARIANTS,
                Refusal::OverConfigQuota { .. } => Self::OVER_CONFIG_QUOTA,
                Refusal::OverSizeQuota { .. } => Self::OVER_SIZE_QUOTA,
                Refusal::NamespaceExists(_) => Self::BAD_NAMESPACE,
                Refusal::NoSuchNamespace(_) => Self::NO_NAMESPACE,
                Refusal::StageExpired => Self::UNAVAILABLE,
            },
            ServiceError::TooManyListens(_) | ServiceError::WatchLimit(_) | ServiceError::TooMuch => {
                Self::INVALID
            }
            ServiceError::NoSuchId(_) => Self::NOT_FOUND,
            ServiceError::EventOfAnotherConfig => Self::DENIED,
            ServiceError::Unavailable(_) => Self::UNAVAILABLE,
            ServiceError::UnknownOutcome => Self::UNKNOWN_OUTCOME,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Problem {
    kind: Kind,
    cause: String,
}

/// As v1 writes it. Later versions pass it through [`in_json`].
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = plain_text(format!("caused: {};\n", self.cause));
        (self.kind.0, Extension(self), body).into_response()
    }
}

pub async fn in_json(mut response: Response) -> Response {
    match response.extensions_mut().remove() {
        Some(Problem { kind: Kind(status, code, title), cause }) => {
            (status, envelope(code, Some(title), cause)).into_response()
        }
        None => response,
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let kind = match &failure {
            Failure::Malformed(_) => Kind::INVALID,
            Failure::CompareFailed => Kind::COMPARE_FAILED,
            Failure::Service(error) => Kind::of(error),
        };
        kind.because(failure)
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        Kind::of(&error).because(error)
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        ServiceError::from(invalid).into()
    }
}

impl From<Unavailable> for Problem {
    fn from(cause: Unavailable) -> Self {
        ServiceError::from(cause).into()
    }
}
