//! What apply is told about the call behind a command.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use crate::auth::account::{Accounts, User};
use crate::auth::grant::Right;
use crate::config::write::Operation;
use crate::outcome::{ApplyError, Outcome};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestHeader {
    /// `None` where rights are not enforced.
    pub principal: Option<Principal>,
    /// `None` where the client gives nothing by which a retry could be recognised.
    pub attempt: Option<Attempt>,
}

/// The user whose rights apply checks once more, as they may have ended while the call was under way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    user: String,
    /// See [`Secrets::id`](super::Secrets::id).
    credentials_id: u64,
}

impl Principal {
    pub fn new(name: &str, user: &User) -> Self {
        Self { user: name.into(), credentials_id: user.credentials.id() }
    }

    /// Fails unless the user still has its password, and may write all these.
    pub fn check(&self, accounts: &Accounts, operations: &[Operation]) -> Result<(), ApplyError> {
        let user = accounts.users.get(&self.user).filter(|user| user.credentials.id() == self.credentials_id);
        let may_write = |user| operations.iter().all(|one| accounts.allows(user, Right::Write, &one.key));
        user.is_some_and(|user| may_write(user)).then_some(()).ok_or(ApplyError::Revoked)
    }
}

/// One try of an SDK at a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// A digest of the user, the client, its timestamp and the whole write. All tries share it.
    pub digest: [u8; 16],
    /// Drawn at random for each connection.
    pub connection: u64,
    pub is_conditional: bool,
}

/// What is remembered of the try that was carried out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstAttempt {
    pub connection: u64,
    pub outcome: Outcome,
}

impl Attempt {
    /// The answer to a retry of `first`, or `None` if this is a write of its own.
    pub fn as_retry_of(&self, first: &FirstAttempt) -> Option<Outcome> {
        // An SDK that has lost an answer has lost the connection too.
        let is_retry = self.connection != first.connection;
        // Two clients that race to compare and set can look alike, and only one may be told that it won.
        is_retry
            .then(|| if self.is_conditional { Err(ApplyError::MayBeRetry) } else { first.outcome.clone() })
    }
}
