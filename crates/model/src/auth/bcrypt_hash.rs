//! The password hashes of Nacos, which users keep until their next login.

use bcrypt::HashParts;

use crate::validation::ValidationError;

/// Nacos uses 10, and each step doubles the time that any stranger's guess takes.
const COST_MAX: u32 = 12;
const SHIPPED_PASSWORD: &str = "nacos";

#[derive(Clone)]
pub struct BcryptHash(String);

impl BcryptHash {
    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.parse::<HashParts>().ok()?;
        (4..=COST_MAX).contains(&parts.get_cost()).then(|| Self(text.into()))
    }

    /// One that may be brought in. It keeps a core busy for a while, as does [`Self::matches`].
    pub fn importable(text: &str) -> Result<Self, ValidationError> {
        let hash = Self::parse(text).ok_or(ValidationError::PasswordHash { cost_max: COST_MAX })?;
        if hash.matches(SHIPPED_PASSWORD) { Err(ValidationError::ShippedPassword) } else { Ok(hash) }
    }

    pub fn matches(&self, password: &str) -> bool {
        bcrypt::verify(password, &self.0).unwrap_or(false)
    }

    pub fn into_string(self) -> String {
        self.0
    }
}
