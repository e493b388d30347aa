//! Password hashes imported from Nacos. Each is replaced at its user's next login.

use bcrypt::HashParts;

use crate::validation::ValidationError;

/// Nacos uses 10. Each step doubles the CPU time that an unauthenticated login attempt costs the node.
const COST_MAX: u32 = 12;
const NACOS_DEFAULT_PASSWORD: &str = "nacos";

#[derive(Clone)]
pub struct BcryptHash(String);

impl BcryptHash {
    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.parse::<HashParts>().ok()?;
        (4..=COST_MAX).contains(&parts.get_cost()).then(|| Self(text.into()))
    }

    /// Parses a hash to import, and rejects that of Nacos's default password. This is CPU-heavy, as is
    /// [`Self::matches`].
    pub fn importable(text: &str) -> Result<Self, ValidationError> {
        let hash = Self::parse(text).ok_or(ValidationError::PasswordHash { cost_max: COST_MAX })?;
        if hash.matches(NACOS_DEFAULT_PASSWORD) { Err(ValidationError::ShippedPassword) } else { Ok(hash) }
    }

    pub fn matches(&self, password: &str) -> bool {
        bcrypt::verify(password, &self.0).unwrap_or(false)
    }

    pub fn into_string(self) -> String {
        self.0
    }
}
