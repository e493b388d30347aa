//! The status and code of each failure.

use axum::extract::OriginalUri;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use model::auth::Denied;
use model::{ApplyError, ValidationError};
use serde_json::json;
use service::{ServiceError, TooManyListens, Unavailable};

use super::api::{envelope, plain_text};
use super::shapes;
use crate::{Failure, headline};

/// A status, and the code and title that go with it from v2 on.
#[derive(Debug, Clone, Copy)]
pub struct Kind(StatusCode, pub u32, pub &'static str);

impl Kind {
    const MISSING: Self = Self(StatusCode::BAD_REQUEST, 10000, "parameter missing");
    const DENIED: Self = Self(StatusCode::FORBIDDEN, 10001, "access denied");
    pub const INVALID: Self = Self(StatusCode::BAD_REQUEST, 20002, "parameter validate error");
    pub const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, 20004, "resource not found");
    const COMPARE_FAILED: Self = Self(StatusCode::INTERNAL_SERVER_ERROR, 20005, "resource conflict");
    const CONFLICT: Self = Self(StatusCode::CONFLICT, 20005, "resource conflict");
    const TOO_MANY_VARIANTS: Self = Self(StatusCode::BAD_REQUEST, 20010, "too many gray versions");
    const BAD_NAMESPACE: Self = Self(StatusCode::BAD_REQUEST, 22000, "illegal namespace");
    pub const NO_NAMESPACE: Self = Self(StatusCode::NOT_FOUND, 22001, "namespace not exist");
    pub const NAMESPACE_EXISTS: Self = Self(StatusCode::BAD_REQUEST, 22002, "namespace already exist");
    const OVER_CONFIG_QUOTA: Self = Self(StatusCode::TOO_MANY_REQUESTS, 5033, "over quota");
    const OVER_SIZE_QUOTA: Self = Self(StatusCode::TOO_MANY_REQUESTS, 5034, "over quota");
    const TOO_FAST: Self = Self(StatusCode::TOO_MANY_REQUESTS, 30000, "server error");
    pub const NOT_SERVED: Self = Self(StatusCode::NOT_IMPLEMENTED, 30000, "server error");
    // The Java 1.x SDK sends a write again after 500, 502 and 503, and not after 504.
    const UNAVAILABLE: Self = Self(StatusCode::SERVICE_UNAVAILABLE, 30000, "server error");
    const UNKNOWN_OUTCOME: Self = Self(StatusCode::GATEWAY_TIMEOUT, 30000, "server error");

    pub fn because(self, cause: impl ToString) -> Problem {
        Problem { kind: self, cause: cause.to_string(), headline: None }
    }

    fn of(error: &ServiceError) -> Self {
        match error {
            ServiceError::Invalid(invalid) => match invalid {
                ValidationError::Missing { .. } | ValidationError::BlankContent => Self::MISSING,
                ValidationError::NamespaceIdCharacter { .. }
                | ValidationError::NamespaceNameCharacter { .. }
                | ValidationError::DefaultNamespace => Self::BAD_NAMESPACE,
                _ => Self::INVALID,
            },
            ServiceError::Refused(refusal) => match refusal {
                ApplyError::ConditionFailed { .. } | ApplyError::HoldsData => Self::CONFLICT,
                ApplyError::TooManyVariants(_) => Self::TOO_MANY_VARIANTS,
                ApplyError::OverConfigQuota { .. } => Self::OVER_CONFIG_QUOTA,
                ApplyError::OverSizeQuota { .. } => Self::OVER_SIZE_QUOTA,
                ApplyError::NamespaceExists(_) => Self::BAD_NAMESPACE,
                ApplyError::NoSuchNamespace(_) => Self::NO_NAMESPACE,
                ApplyError::TxnExpired => Self::UNAVAILABLE,
                ApplyError::Account(_) => Self::INVALID,
                ApplyError::Revoked => Self::DENIED,
                ApplyError::MayBeRetry => Self::UNKNOWN_OUTCOME,
            },
            ServiceError::TooFast { .. } | ServiceError::Denied(Denied::TooManyLogins) => Self::TOO_FAST,
            ServiceError::TooManyListens(TooManyListens::OnNode | TooManyListens::OverBudget(_)) => {
                Self::UNAVAILABLE
            }
            ServiceError::TooManyListens(_)
            | ServiceError::WatchLimit(_)
            | ServiceError::OverBulkLimit(_) => Self::INVALID,
            ServiceError::NoSuchId(_) | ServiceError::Missing(_) => Self::NOT_FOUND,
            ServiceError::Conflict(_) => Self::CONFLICT,
            ServiceError::Denied(_) | ServiceError::EventOfAnotherConfig => Self::DENIED,
            ServiceError::Unavailable(_) => Self::UNAVAILABLE,
            ServiceError::UnknownOutcome => Self::UNKNOWN_OUTCOME,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Problem {
    kind: Kind,
    cause: String,
    /// Set if the caller is turned away.
    headline: Option<&'static str>,
}

/// As v1 writes it. Later versions pass it through [`in_json`].
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = plain_text(format!("caused: {};\n", self.cause));
        (self.kind.0, Extension(self), body).into_response()
    }
}

pub async fn in_json(response: Response) -> Response {
    match response.extensions().get() {
        Some(Problem { kind: Kind(status, code, title), cause, headline: None }) => {
            (*status, envelope(*code, Some(title), cause.as_str())).into_response()
        }
        _ => response,
    }
}

/// A caller is turned away in the shape of Spring, in every version.
pub async fn as_spring_forbids(OriginalUri(uri): OriginalUri, response: Response) -> Response {
    let Some(Problem { cause, headline: Some(message), .. }) = response.extensions().get() else {
        return response;
    };
    let timestamp = shapes::iso_time(jiff::Timestamp::now());
    let body = json!({"timestamp": timestamp, "status": 403, "error": "Forbidden", "message": message, "path": uri.path(), "cause": cause});
    (StatusCode::FORBIDDEN, Json(body)).into_response()
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Malformed(_) => Kind::INVALID.because(failure),
            Failure::CompareFailed => Kind::COMPARE_FAILED.because(failure),
            Failure::Service(error) => error.into(),
        }
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        let headline = match &error {
            ServiceError::Denied(denied) if *denied != Denied::TooManyLogins => Some(headline(denied)),
            _ => None,
        };
        Self { headline, ..Kind::of(&error).because(error) }
    }
}

impl From<ValidationError> for Problem {
    fn from(invalid: ValidationError) -> Self {
        ServiceError::from(invalid).into()
    }
}

impl From<Unavailable> for Problem {
    fn from(cause: Unavailable) -> Self {
        ServiceError::from(cause).into()
    }
}
