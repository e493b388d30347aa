//! The status of each failure.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::shapes::Failure;
use crate::domain::Refusal;
use crate::service::{Denied, Objection, OperationError, ServiceError};

pub struct Problem(StatusCode, String);

impl Problem {
    pub fn bad_request(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(Failure { error: self.1 })).into_response()
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        let status = match &error {
            ServiceError::TooFast { .. } | ServiceError::Denied(Denied::TooManyLogins) => {
                StatusCode::TOO_MANY_REQUESTS
            }
            ServiceError::Denied(_) => StatusCode::FORBIDDEN,
            ServiceError::Unavailable(_) | ServiceError::Refused(Refusal::StageExpired) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            ServiceError::UnknownOutcome => StatusCode::GATEWAY_TIMEOUT,
            ServiceError::Refused(_) => StatusCode::CONFLICT,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error.to_string())
    }
}

impl From<OperationError> for Problem {
    fn from(error: OperationError) -> Self {
        let status = match error {
            OperationError::Service(error) => return error.into(),
            OperationError::Flaw(_) => StatusCode::BAD_REQUEST,
            OperationError::Objection(Objection::NoSuchMember { .. }) => StatusCode::NOT_FOUND,
            OperationError::Objection(Objection::Refused(_)) | OperationError::NoRoom { .. } => {
                StatusCode::CONFLICT
            }
            OperationError::Objection(Objection::Unsettled) | OperationError::Busy(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            OperationError::Objection(Objection::Unknown) => StatusCode::GATEWAY_TIMEOUT,
        };
        Self(status, error.to_string())
    }
}
