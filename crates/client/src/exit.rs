use crate::types::Code;

/// The exit codes. They never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    NotFound = 3,
    Conflict = 4,
    Invalid = 5,
    Denied = 6,
    Unavailable = 7,
    UnknownOutcome = 8,
    NotFetched = 9,
}

/// An error with a specific exit code.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct ExitError {
    exit: Exit,
    cause: String,
}

impl Exit {
    pub fn because(self, cause: impl ToString) -> anyhow::Error {
        ExitError { exit: self, cause: cause.to_string() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref().map_or(Self::Failed, |ExitError { exit, .. }| *exit)
    }
}

impl From<Code> for Exit {
    fn from(code: Code) -> Self {
        match code {
            Code::Invalid | Code::Syntax => Self::Invalid,
            Code::Denied => Self::Denied,
            Code::NotFound | Code::Gone => Self::NotFound,
            Code::Conflict => Self::Conflict,
            Code::TooFast | Code::Unavailable => Self::Unavailable,
            Code::UnknownOutcome => Self::UnknownOutcome,
            Code::Other => Self::Failed,
        }
    }
}
