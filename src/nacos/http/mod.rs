//! The HTTP routes of Nacos, under `/nacos`.

mod configs;
mod form;
mod login;

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use super::{CAS_FAILED, Failure};
use crate::service::{Service, ServiceError};

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/nacos/v1/cs/configs", get(configs::get).post(configs::publish).delete(configs::remove))
        .route("/nacos/v1/auth/login", post(login::login))
        .route("/nacos/v1/auth/users/login", post(login::login))
        .route("/nacos/v3/auth/user/login", post(login::login))
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::NotServed(_) => StatusCode::NOT_IMPLEMENTED,
            Self::Service(ServiceError::Invalid(_) | ServiceError::TooManyListens(_)) => {
                StatusCode::BAD_REQUEST
            }
            Self::Service(ServiceError::ConditionFailed) => {
                return refusal(StatusCode::INTERNAL_SERVER_ERROR, CAS_FAILED);
            }
            // The Java 1.x SDK sends a write again after 500, 502 and 503, and not after 504.
            Self::Service(ServiceError::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Service(ServiceError::UnknownOutcome) => StatusCode::GATEWAY_TIMEOUT,
        };
        refusal(status, &self.to_string())
    }
}

fn refusal(status: StatusCode, cause: &str) -> Response {
    (status, plain_text(format!("caused: {cause};\n"))).into_response()
}

/// Users' text, which no browser may take for a page.
fn plain_text(body: String) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain;charset=UTF-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
}
