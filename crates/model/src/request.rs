//! The request header: what apply needs to recheck a caller's rights and to deduplicate retries.

use serde::{Deserialize, Serialize};

use crate::auth::account::{Accounts, User};
use crate::auth::grant::Right;
use crate::auth::token::TokenId;
use crate::config::write::Operation;
use crate::outcome::{ApplyError, Outcome};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestHeader {
    pub principal: Principal,
    /// `None` if the client sends nothing that identifies a retry.
    pub attempt: Option<Attempt>,
}

/// Who is behind a write. Apply checks the rights again, as they may have been revoked while the write was in
/// flight, or earlier without the knowledge of the node that took it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Principal {
    /// The command is a node's own, or rights are not enforced.
    #[default]
    Trusted,
    User(UserRef),
    /// A user who has given a token, which a logout ends.
    Token(UserRef, TokenId),
}

/// Names a user for as long as the password stays the same.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserRef {
    name: String,
    /// See [`UserCredentials::id`](crate::auth::UserCredentials::id).
    credentials_id: u64,
}

impl Principal {
    pub fn new(name: &str, user: &User, token: Option<TokenId>) -> Self {
        let user = UserRef { name: name.into(), credentials_id: user.credentials.id() };
        match token {
            Some(token) => Self::Token(user, token),
            None => Self::User(user),
        }
    }

    /// Fails if the user's password has changed, the token is logged out, or the user may not write all the keys.
    pub fn check(&self, accounts: &Accounts, operations: &[Operation]) -> Result<(), ApplyError> {
        let (UserRef { name, credentials_id }, token) = match self {
            Self::Trusted => return Ok(()),
            Self::User(user) => (user, None),
            Self::Token(user, token) => (user, Some(*token)),
        };
        let user = accounts.logged_in(name, token).filter(|user| user.credentials.id() == *credentials_id);
        let may_write = |user| operations.iter().all(|one| accounts.allows(user, Right::Write, &one.key));
        user.is_some_and(may_write).then_some(()).ok_or(ApplyError::Revoked)
    }
}

/// One attempt of an SDK at a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// A digest of the user, the client, its timestamp and the whole write. It is equal for all attempts.
    pub digest: [u8; 16],
    /// Drawn at random for each connection.
    pub connection: u64,
    pub is_conditional: bool,
}

/// The record of the attempt that was applied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstAttempt {
    pub connection: u64,
    pub outcome: Outcome,
}

impl Attempt {
    /// Returns the outcome for a retry of `first`, or `None` if this is a separate write.
    pub fn as_retry_of(&self, first: &FirstAttempt) -> Option<Outcome> {
        // An SDK loses a response only with its connection, so a retry comes on a new connection.
        let is_retry = self.connection != first.connection;
        // Two clients that race to compare-and-set can have the same digest, and only one may see success.
        is_retry
            .then(|| if self.is_conditional { Err(ApplyError::MayBeRetry) } else { first.outcome.clone() })
    }
}
