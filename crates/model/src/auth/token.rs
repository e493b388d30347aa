//! The replicated state of tokens: the secrets that sign them, and the tokens that were logged out.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The most logged-out tokens that are listed for one user.
const LOGOUTS_MAX: usize = 1000;

/// Identifies one token. Ids are ordered by expiry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenId {
    /// In Unix seconds, like all times in this module.
    pub expires: u64,
    pub digest: u128,
}

/// The tokens of one user that were logged out before they expired.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logouts {
    listed: BTreeSet<TokenId>,
    /// Every token that expires at or before this time counts as logged out. So the list can drop its oldest
    /// entries without making those tokens valid again.
    revoked_through: u64,
}

impl Logouts {
    pub fn is_revoked(&self, token: &TokenId) -> bool {
        token.expires <= self.revoked_through || self.listed.contains(token)
    }

    /// An expired token stays listed, because a listen that began with it continues after its expiry.
    pub(crate) fn add(&mut self, token: TokenId) {
        self.listed.insert(token);
        if self.listed.len() > LOGOUTS_MAX
            && let Some(earliest) = self.listed.pop_first()
        {
            self.revoked_through = self.revoked_through.max(earliest.expires);
        }
    }
}

/// A part of each user's signing key. Backups leave it out, so a backup is not enough to forge a token.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenSecret(pub [u8; 32]);

impl fmt::Debug for TokenSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// The current and the previous secret. `None` means no secret, as before command version 4.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenSecrets {
    pub current: Option<TokenSecret>,
    previous: Option<TokenSecret>,
    /// SDKs keep a token for its whole TTL, so the previous secret is accepted until its last token expires.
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
    fn a_token_dropped_from_a_full_list_stays_revoked() {
        let (mut logouts, token) = (Logouts::default(), |expires| TokenId { expires, digest: 7 });
        (101..=1200).for_each(|expires| logouts.add(token(expires)));
        assert_eq!(logouts.listed.len(), LOGOUTS_MAX);
        assert!((101..=1200).all(|expires| logouts.is_revoked(&token(expires))));
        assert!(!logouts.is_revoked(&TokenId { expires: 1200, digest: 8 }));
    }

    #[test]
    fn a_logout_revokes_no_other_token() {
        let (mut logouts, token) = (Logouts::default(), |expires| TokenId { expires, digest: 7 });
        [200, 9000].into_iter().for_each(|expires| logouts.add(token(expires)));
        assert!(logouts.is_revoked(&token(200)) && !logouts.is_revoked(&token(100)));
    }

    #[test]
    fn the_previous_secret_is_accepted_until_its_deadline() {
        let secret = TokenSecret([1; 32]);
        let secrets = TokenSecrets::default().rotated(secret, 100);
        assert_eq!(Vec::from_iter(secrets.accepted_at(100)), [Some(secret), None]);
        assert_eq!(Vec::from_iter(secrets.accepted_at(101)), [Some(secret)]);
    }
}
