//! Generations: complete copies of the state, which an engine can hold side by side.

use serde::{Deserialize, Serialize};

/// The key whose value is the live generation. It sorts after the keys of every generation.
pub const LIVE_GENERATION: &[u8] = b"l";
const GENERATION: u8 = b'g';

/// One whole copy of the state. A snapshot is received as the next generation, beside the live
/// one, and installed by changing [`LIVE_GENERATION`]. A restore, which may overlap with that, builds
/// the one after.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation(u64);

impl Generation {
    pub const PREFIX_BYTES: usize = 1 + size_of::<u64>();

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }

    pub fn key(self, record_key: &[u8]) -> Vec<u8> {
        let mut key = Vec::with_capacity(Self::PREFIX_BYTES + record_key.len());
        self.key_into(record_key, &mut key);
        key
    }

    /// Replaces the content of `key`.
    pub fn key_into(self, record_key: &[u8], key: &mut Vec<u8>) {
        key.clear();
        key.push(GENERATION);
        key.extend_from_slice(&self.0.to_be_bytes());
        key.extend_from_slice(record_key);
    }

    /// The first key of this generation, and the first of the next.
    pub fn bounds(self) -> (Vec<u8>, Vec<u8>) {
        (self.key(&[]), self.next().key(&[]))
    }
}
