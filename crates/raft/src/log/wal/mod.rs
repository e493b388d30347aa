//! The write-ahead log: a sequence of records in a directory of segment files, modelled on etcd's.
//!
//! Records are only ever appended, in batches that survive a crash whole or not at all. Each `frame` names the
//! checksum of the one before it, so a stale record in a reused file never passes for a new one. A `watermark`
//! says how far the log was synced, by which the `scan` at a start tells a torn tail from damage. The `appender`
//! writes, begins new segments and reuses old ones. `docs/storage.md` has the bytes.

pub(crate) mod appender;
pub(crate) mod frame;
pub(crate) mod scan;
pub(crate) mod segment;
#[cfg(test)]
mod tests;
pub(crate) mod watermark;
