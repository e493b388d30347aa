//! Why a request does not reach a front end.

use base::budget::OverBudget;

/// A rejected request has changed nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("this node has reached its connection limit; use another node, or raise --max-connections")]
    TooManyConnections,
    #[error("this node takes only TLS; use https://, or turn TLS on in the SDK")]
    NeedsTls,
    #[error(
        "a page from another origin may not use this node; if a proxy is in between, have it pass on \
         the Host header"
    )]
    CrossOrigin,
    #[error(
        "this node requires no login, so it answers only to its own names; use its address, or list \
         this name in --host-names"
    )]
    UnknownHost,
    #[error("the request is too large for this route, which takes at most {0} bytes")]
    TooLarge(usize),
    #[error("the request did not arrive in time; send it faster, or raise --request-timeout")]
    BodyTimeout,
    #[error("the request's body was interrupted; send it again")]
    BodyInterrupted,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}
