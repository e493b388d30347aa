//! The keys of both column families. Numbers are big-endian, so that they sort.

use std::io;

use serde::{Deserialize, Serialize};

use super::codec;
use crate::domain::{ConfigKey, Version};

// In the log family.
pub const IDENTITY: &[u8] = b"i";
pub const PURGED: &[u8] = b"p";
pub const VOTE: &[u8] = b"v";
const ENTRY: u8 = b'e';

pub fn entry(index: u64) -> Vec<u8> {
    [&[ENTRY][..], &index.to_be_bytes()].concat()
}

// In the state family. This key sorts after those of every generation.
pub const LIVE_GENERATION: &[u8] = b"l";
const GENERATION: u8 = b'g';

// Within a generation.
pub const APPLIED: &[u8] = b"a";
pub const CONFIGS: &[u8] = b"c";
pub const MEMBERSHIP: &[u8] = b"m";
pub const COUNTERS: &[u8] = b"n";
const CONTENTS: &[u8] = b"t";

/// Ends a config's key. What follows names a variant; the config itself has the empty name.
const VARIANT_SEPARATOR: &[u8] = b"\0";

pub fn config(key: &ConfigKey) -> Vec<u8> {
    [CONFIGS, key.joined().as_bytes(), VARIANT_SEPARATOR].concat()
}

pub fn parse_config(record_key: &[u8]) -> io::Result<ConfigKey> {
    record_key
        .strip_prefix(CONFIGS)
        .and_then(|rest| rest.strip_suffix(VARIANT_SEPARATOR))
        .and_then(|joined| str::from_utf8(joined).ok())
        .map(ConfigKey::from_joined)
        .ok_or_else(|| codec::unreadable("its key names no config"))
}

pub fn content(version: Version) -> Vec<u8> {
    [CONTENTS, &version.revision.0.to_be_bytes(), &version.position.to_be_bytes()].concat()
}

/// One whole copy of the state. A snapshot is received as the next generation, beside the live
/// one, and installed by changing [`LIVE_GENERATION`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation(u64);

impl Generation {
    pub const PREFIX_BYTES: usize = 1 + size_of::<u64>();

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn key(self, record_key: &[u8]) -> Vec<u8> {
        [&[GENERATION][..], &self.0.to_be_bytes(), record_key].concat()
    }

    /// The first key of this generation, and the first of the next.
    pub fn bounds(self) -> (Vec<u8>, Vec<u8>) {
        (self.key(&[]), self.next().key(&[]))
    }
}
