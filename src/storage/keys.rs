//! The keys of both column families. Numbers are big-endian, so that they sort.

use std::io;

use serde::{Deserialize, Serialize};

use super::codec;
use crate::domain::{ConfigKey, NamespaceId, Revision, StageId, Version};

// In the log family.
pub const FORMER_CLUSTERS: &[u8] = b"f";
pub const IDENTITY: &[u8] = b"i";
pub const OUSTING: &[u8] = b"o";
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
pub const VALIDATED: &[u8] = b"b";
pub const CONFIGS: &[u8] = b"c";
pub const LOGOUTS: &[u8] = b"d";
pub const EVENTS: &[u8] = b"e";
pub const LAST_FORGOTTEN: &[u8] = b"f";
pub const TOMBSTONES: &[u8] = b"g";
pub const MARKS: &[u8] = b"h";
pub const ATTEMPTS: &[u8] = b"i";
pub const ATTEMPT_COUNT: &[u8] = b"j";
pub const COMMAND_VERSION: &[u8] = b"k";
pub const MEMBERSHIP: &[u8] = b"m";
pub const COUNTERS: &[u8] = b"n";
pub const OWNERS: &[u8] = b"o";
pub const INTENTS: &[u8] = b"p";
pub const QUOTAS: &[u8] = b"q";
pub const ROLES: &[u8] = b"r";
pub const NAMESPACES: &[u8] = b"s";
pub const CONTENTS: &[u8] = b"t";
pub const USERS: &[u8] = b"u";
pub const VARIANTS: &[u8] = b"v";
pub const ALARMS: &[u8] = b"w";
/// It begins with [`ALARMS`], so backups and restores treat both alike.
pub const LAST_VERIFIED: &[u8] = b"wi";
pub const CHUNKS: &[u8] = b"x";
pub const PARCELS: &[u8] = b"y";
pub const TOKEN_SECRETS: &[u8] = b"z";

/// A backup holds neither these, which a restore leaves as they are,
pub const OF_THE_CLUSTER: [&[u8]; 5] = [APPLIED, COMMAND_VERSION, MEMBERSHIP, ALARMS, TOKEN_SECRETS];
/// nor these, which it drops.
pub const OF_CALLS: [&[u8]; 4] = [ATTEMPTS, ATTEMPT_COUNT, CHUNKS, PARCELS];
pub const OF_ACCOUNTS: [&[u8]; 3] = [LOGOUTS, ROLES, USERS];

pub fn is_among(kinds: &[&[u8]], record_key: &[u8]) -> bool {
    kinds.iter().any(|kind| record_key.starts_with(kind))
}

const VERSION_BYTES: usize = size_of::<u64>() + size_of::<u32>();

/// Ends a config's key, so that no key begins with another.
const KEY_END: &[u8] = &[ConfigKey::SEPARATOR as u8];

pub fn config(key: &ConfigKey) -> Vec<u8> {
    [CONFIGS, key.joined().as_bytes(), KEY_END].concat()
}

/// Sorts after the configs of this namespace, and before those of the next.
pub fn after_configs_in(id: &NamespaceId) -> Vec<u8> {
    [CONFIGS, id.as_str().as_bytes(), &[ConfigKey::SEPARATOR as u8 + 1]].concat()
}

pub fn variants(key: &ConfigKey) -> Vec<u8> {
    [VARIANTS, key.joined().as_bytes(), KEY_END].concat()
}

/// Of a key whose config was removed, and whose whole history has been dropped since.
pub fn tombstone(key: &ConfigKey) -> Vec<u8> {
    [TOMBSTONES, key.joined().as_bytes(), KEY_END].concat()
}

pub fn owners(key: &ConfigKey) -> Vec<u8> {
    [OWNERS, key.joined().as_bytes(), KEY_END].concat()
}

/// The reverse of [`config`], [`variants`], [`owners`] and [`marks_of`].
pub fn parse_key(record_key: &[u8]) -> io::Result<ConfigKey> {
    parse_text(record_key.strip_suffix(KEY_END).ok_or_else(nameless)?).map(ConfigKey::from_joined)
}

pub fn content(version: Version) -> Vec<u8> {
    with_version(CONTENTS, version)
}

pub fn event(version: Version) -> Vec<u8> {
    with_version(EVENTS, version)
}

pub fn intent(version: Version) -> Vec<u8> {
    with_version(INTENTS, version)
}

pub fn marks_of(key: &ConfigKey) -> Vec<u8> {
    [MARKS, key.joined().as_bytes(), KEY_END].concat()
}

pub fn mark(key: &ConfigKey, version: Version) -> Vec<u8> {
    with_version(&marks_of(key), version)
}

pub fn parse_mark(record_key: &[u8]) -> io::Result<(ConfigKey, Version)> {
    let (key, version) = record_key.split_last_chunk::<VERSION_BYTES>().ok_or_else(nameless)?;
    let [revision @ .., _, _, _, _] = *version;
    let [_, _, _, _, _, _, _, _, position @ ..] = *version;
    let revision = Revision(u64::from_be_bytes(revision));
    Ok((parse_key(key)?, Version { revision, position: u32::from_be_bytes(position) }))
}

pub fn namespace(id: &NamespaceId) -> Vec<u8> {
    [NAMESPACES, id.as_str().as_bytes()].concat()
}

pub fn parse_namespace(record_key: &[u8]) -> io::Result<NamespaceId> {
    parse_text(record_key).map(NamespaceId::from_stored)
}

pub fn quota(id: &NamespaceId) -> Vec<u8> {
    [QUOTAS, id.as_str().as_bytes()].concat()
}

/// That of a user, a role or a namespace.
pub fn named(kind: &[u8], name: &str) -> Vec<u8> {
    [kind, name.as_bytes()].concat()
}

/// What the keys of its chunks or its parcels begin with.
pub fn parts_of(kind: &[u8], stage: StageId) -> Vec<u8> {
    [kind, &stage.0.to_be_bytes()].concat()
}

pub fn part(kind: &[u8], stage: StageId, index: u32) -> Vec<u8> {
    [&parts_of(kind, stage)[..], &index.to_be_bytes()].concat()
}

pub fn attempt(segment: u64, digest: &[u8]) -> Vec<u8> {
    [ATTEMPTS, &segment.to_be_bytes(), digest].concat()
}

pub fn parse_stage(record_key: &[u8]) -> io::Result<StageId> {
    let id = record_key.get(1..).and_then(<[u8]>::first_chunk).ok_or_else(nameless)?;
    Ok(StageId(u64::from_be_bytes(*id)))
}

fn with_version(start: &[u8], version: Version) -> Vec<u8> {
    [start, &version.revision.0.to_be_bytes(), &version.position.to_be_bytes()].concat()
}

/// All that follows the byte which gives a record's kind.
pub fn parse_text(record_key: &[u8]) -> io::Result<&str> {
    record_key.get(1..).and_then(|text| str::from_utf8(text).ok()).ok_or_else(nameless)
}

fn nameless() -> io::Error {
    codec::unreadable("its key names nothing")
}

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
        [&[GENERATION][..], &self.0.to_be_bytes(), record_key].concat()
    }

    /// The first key of this generation, and the first of the next.
    pub fn bounds(self) -> (Vec<u8>, Vec<u8>) {
        (self.key(&[]), self.next().key(&[]))
    }
}
