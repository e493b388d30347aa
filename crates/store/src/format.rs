//! The versions of a data directory.
//!
//! The records, backups and the peer protocol each have a version of their own. This one is about what a
//! directory holds as a whole.

use model::CommandVersion;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// RocksDB holds the log too, and has a write-ahead log. Release 0.1.0 reads only this.
    One = 1,
    /// The log has files of its own, and RocksDB has no write-ahead log.
    Two = 2,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::One, Self::Two];
    pub const LATEST: Self = Self::Two;
    /// No release that reads only an earlier format knows this command version.
    pub const LATEST_FROM: CommandVersion = CommandVersion::REQUESTS;

    /// Returns the latest format that each release can read which may run at this command version.
    pub fn at(version: CommandVersion) -> Self {
        if version >= Self::LATEST_FROM { Self::LATEST } else { Self::One }
    }
}
