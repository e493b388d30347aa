use axum::http::StatusCode;

use crate::service::FailureKind;

/// On our own routes. Those of Nacos have statuses of their own.
pub fn status_of(kind: FailureKind) -> StatusCode {
    match kind {
        FailureKind::Invalid => StatusCode::BAD_REQUEST,
        FailureKind::Syntax => StatusCode::UNPROCESSABLE_ENTITY,
        FailureKind::Denied => StatusCode::FORBIDDEN,
        FailureKind::NotFound => StatusCode::NOT_FOUND,
        FailureKind::Conflict => StatusCode::CONFLICT,
        FailureKind::Gone => StatusCode::GONE,
        FailureKind::TooFast => StatusCode::TOO_MANY_REQUESTS,
        FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        FailureKind::UnknownOutcome => StatusCode::GATEWAY_TIMEOUT,
    }
}
