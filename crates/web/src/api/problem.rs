//! The code and the status of each failure.

use axum::Json;
use axum::response::{IntoResponse, Response};
use client::types::{Code, Failure, Place};
use gateway::status_of;
use model::{FailureKind, ValidationError};
use service::{AdminError, MembershipError, ServiceError};

pub struct Problem {
    kind: FailureKind,
    cause: String,
    at: Option<Place>,
}

impl Problem {
    pub fn new(kind: FailureKind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string(), at: None }
    }

    pub fn bad_request(cause: impl ToString) -> Self {
        Self::new(FailureKind::Invalid, cause)
    }
}

impl From<Problem> for Failure {
    fn from(Problem { kind, cause, at }: Problem) -> Self {
        let code = match kind {
            FailureKind::Invalid => Code::Invalid,
            FailureKind::Syntax => Code::Syntax,
            FailureKind::Denied => Code::Denied,
            FailureKind::NotFound => Code::NotFound,
            FailureKind::Conflict => Code::Conflict,
            FailureKind::Gone => Code::Gone,
            FailureKind::TooFast => Code::TooFast,
            FailureKind::Unavailable => Code::Unavailable,
            FailureKind::UnknownOutcome => Code::UnknownOutcome,
        };
        Self { error: cause, code, at }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (status_of(self.kind), Json(Failure::from(self))).into_response()
    }
}

impl From<ValidationError> for Problem {
    fn from(invalid: ValidationError) -> Self {
        ServiceError::from(invalid).into()
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        let at = match &error {
            ServiceError::Invalid(ValidationError::Syntax(key, flaw)) => {
                Some(Place { key: key.to_string(), line: flaw.line, column: flaw.column })
            }
            _ => None,
        };
        Self { at, ..Self::new(error.kind(), error) }
    }
}

impl From<AdminError> for Problem {
    fn from(error: AdminError) -> Self {
        let kind = match error {
            AdminError::Service(error) => return error.into(),
            AdminError::Backup(_) => FailureKind::Invalid,
            AdminError::Membership(MembershipError::NoSuchMember { .. }) => FailureKind::NotFound,
            AdminError::Membership(MembershipError::Refused(_)) | AdminError::NoRoom { .. } => {
                FailureKind::Conflict
            }
            AdminError::Membership(MembershipError::Unavailable) | AdminError::Busy(_) => {
                FailureKind::Unavailable
            }
            AdminError::Membership(MembershipError::Unknown) => FailureKind::UnknownOutcome,
        };
        Self::new(kind, error)
    }
}
