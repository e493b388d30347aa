//! The kinds of failure, from which each protocol takes its status code.

use std::fmt::Debug;

/// What a caller can do about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Invalid,
    Syntax,
    Denied,
    NotFound,
    Conflict,
    Gone,
    TooFast,
    Unavailable,
    UnknownOutcome,
}
