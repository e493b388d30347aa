//! The versions of a data directory, and the steps from each to the next.
//!
//! The records, backups and the peer protocol each have a version of their own. This one is about what a
//! directory holds as a whole.

use std::io;
use std::sync::Arc;

use crate::engine::rocks::RocksEngine;

/// Brings a database from one version to the next. A crash may interrupt it at any point, and the next
/// start then runs it again, so it must be able to finish its own half-done work.
pub type Migration = fn(&Arc<RocksEngine>) -> io::Result<()>;

/// The step at index `i` leads from version `i + 1` to version `i + 2`.
pub const MIGRATIONS: &[Migration] = &[];

/// Returns the version to which these steps lead.
pub const fn latest_version(migrations: &[Migration]) -> u32 {
    migrations.len() as u32 + 1
}
