//! What a cluster keeps about tokens: the secrets behind their keys, and which were logged out.

use std::collections::BTreeSet;
use std::fmt;
use std::fmt::Debug;

use serde::{Deserialize, Serialize};

/// Of one user.
const LOGOUTS_MAX: usize = 1000;

/// Names one token. Tokens order by their expiry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenId {
    /// In Unix seconds, as all times here.
    pub expires: u64,
    pub digest: u128,
}

/// The tokens of one user that have ended before their time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logouts {
    listed: BTreeSet<TokenId>,
    /// All that expire by then have ended too. This keeps the list short without reviving any.
    ended_through: u64,
}

impl Logouts {
    pub fn has_ended(&self, token: &TokenId) -> bool {
        token.expires <= self.ended_through || self.listed.contains(token)
    }

    /// One that has expired stays listed, as a listen that began with it outlasts its expiry.
    pub(crate) fn add(&mut self, token: TokenId) {
        self.listed.insert(token);
        if self.listed.len() > LOGOUTS_MAX
            && let Some(earliest) = self.listed.pop_first()
        {
            self.ended_through = self.ended_through.max(earliest.expires);
        }
    }
}

/// It goes into each user's signing key and into no backup, so a backup alone makes no token.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenSecret(pub [u8; 32]);

impl fmt::Debug for TokenSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// `None` stands for no secret at all, as before command version 4.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenSecrets {
    pub current: Option<TokenSecret>,
    previous: Option<TokenSecret>,
    /// SDKs keep a token for all its life, so the previous secret counts until the last has expired.
    previous_until: u64,
}

impl TokenSecrets {
    pub fn accepted_at(&self, now: u64) -> impl Iterator<Item = Option<TokenSecret>> {
        [self.current].into_iter().chain((now <= self.previous_until).then_some(self.previous))
    }

    pub(crate) fn rotated(self, next: TokenSecret, previous_until: u64) -> Self {
        Self { current: Some(next), previous: self.current, previous_until }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_logouts_that_is_full_revives_no_token() {
        let (mut logouts, token) = (Logouts::default(), |expires| TokenId { expires, digest: 7 });
        (101..=1200).for_each(|expires| logouts.add(token(expires)));
        assert_eq!(logouts.listed.len(), LOGOUTS_MAX);
        assert!((101..=1200).all(|expires| logouts.has_ended(&token(expires))));
        assert!(!logouts.has_ended(&TokenId { expires: 1200, digest: 8 }));
    }

    #[test]
    fn logouts_end_no_other_token_however_old() {
        let (mut logouts, token) = (Logouts::default(), |expires| TokenId { expires, digest: 7 });
        [200, 9000].into_iter().for_each(|expires| logouts.add(token(expires)));
        assert!(logouts.has_ended(&token(200)) && !logouts.has_ended(&token(100)));
    }

    #[test]
    fn the_previous_secret_counts_for_a_while() {
        let secret = TokenSecret([1; 32]);
        let credentials = TokenSecrets::default().rotated(secret, 100);
        assert_eq!(Vec::from_iter(credentials.accepted_at(100)), [Some(secret), None]);
        assert_eq!(Vec::from_iter(credentials.accepted_at(101)), [Some(secret)]);
    }
}
