//! The code and the status of each failure.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::shapes::{Code, Failure, Place};
use crate::domain::{AccountRefusal, Invalid, Refusal};
use crate::service::{Denied, Objection, Obstacle, OperationError, ServiceError};

pub struct Problem(Failure);

impl Problem {
    pub fn new(code: Code, cause: impl ToString) -> Self {
        Self(Failure { error: cause.to_string(), code, at: None })
    }

    pub fn bad_request(cause: impl ToString) -> Self {
        Self::new(Code::Invalid, cause)
    }
}

impl From<Problem> for Failure {
    fn from(Problem(failure): Problem) -> Self {
        failure
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::Invalid | Code::Other => StatusCode::BAD_REQUEST,
            Code::Syntax => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Denied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict => StatusCode::CONFLICT,
            Code::Gone => StatusCode::GONE,
            Code::TooFast => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::UnknownOutcome => StatusCode::GATEWAY_TIMEOUT,
        };
        (status, Json(self.0)).into_response()
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        let Invalid::Syntax(key, flaw) = &invalid else {
            return Self::bad_request(invalid);
        };
        let at = Place { key: key.to_string(), line: flaw.line, column: flaw.column };
        Self(Failure { error: invalid.to_string(), code: Code::Syntax, at: Some(at) })
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        let code = match error {
            ServiceError::Invalid(invalid) => return invalid.into(),
            ServiceError::TooFast { .. } | ServiceError::Denied(Denied::TooManyLogins) => Code::TooFast,
            ServiceError::Denied(_) => Code::Denied,
            ServiceError::Unavailable(_) | ServiceError::Refused(Refusal::StageExpired) => Code::Unavailable,
            ServiceError::UnknownOutcome => Code::UnknownOutcome,
            ServiceError::Missing(_)
            | ServiceError::Refused(
                Refusal::NoSuchNamespace(_)
                | Refusal::Account(AccountRefusal::NoSuchUser(_) | AccountRefusal::NoSuchRole(_)),
            ) => Code::NotFound,
            ServiceError::Obstacle(Obstacle::CursorLost { .. } | Obstacle::ReleaseForgotten { .. }) => {
                Code::Gone
            }
            ServiceError::Refused(_) | ServiceError::Obstacle(_) => Code::Conflict,
            _ => Code::Invalid,
        };
        Self::new(code, error)
    }
}

impl From<OperationError> for Problem {
    fn from(error: OperationError) -> Self {
        let code = match error {
            OperationError::Service(error) => return error.into(),
            OperationError::Flaw(_) => Code::Invalid,
            OperationError::Objection(Objection::NoSuchMember { .. }) => Code::NotFound,
            OperationError::Objection(Objection::Refused(_)) | OperationError::NoRoom { .. } => {
                Code::Conflict
            }
            OperationError::Objection(Objection::Unsettled) | OperationError::Busy(_) => Code::Unavailable,
            OperationError::Objection(Objection::Unknown) => Code::UnknownOutcome,
        };
        Self::new(code, error)
    }
}
