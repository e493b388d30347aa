use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tonic::{Code, Status};

use super::Protocol;
use crate::budget::OverBudget;
use crate::metrics::METRICS;

/// Why a request is turned away at the door. It has changed nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this node has as many connections as it takes; use another, or raise --max-connections")]
    TooManyConnections,
    #[error("this node takes only TLS; use https://, or turn TLS on in the SDK")]
    NeedsTls,
    #[error(
        "a page from another origin may not use this node; if a proxy is in between, have it pass on the Host header"
    )]
    CrossOrigin,
    #[error(
        "this node asks for no login, so it answers only to its own names; use its address, or list this name in --host-names"
    )]
    UnknownHost,
    #[error("the request is too large for this route, which takes {0} bytes")]
    TooLarge(usize),
    #[error("the request did not arrive in time; send it faster, or raise --request-timeout")]
    TooSlow,
    #[error("the request's body broke off; send it again")]
    Broken,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

impl Refusal {
    pub(super) fn answer(self, protocol: Protocol) -> Response {
        let (status, code) = match self {
            Self::TooManyConnections | Self::OverBudget(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::ResourceExhausted)
            }
            Self::NeedsTls | Self::CrossOrigin | Self::UnknownHost => {
                (StatusCode::FORBIDDEN, Code::PermissionDenied)
            }
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, Code::OutOfRange),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Self::Broken => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
        };
        METRICS.shed.inc_by((code == Code::ResourceExhausted).into());
        // The connection is of no more use, and may hold a place that another could take.
        let close = matches!(self, Self::TooManyConnections | Self::NeedsTls | Self::TooSlow)
            .then_some([(header::CONNECTION, "close")]);
        match protocol {
            Protocol::Http => (status, close, format!("{self}\n")).into_response(),
            Protocol::Grpc => Status::new(code, self.to_string()).into_http(),
        }
    }
}
