//! RocksDB as the [`Engine`](base::engine::Engine) of a node.
//!
//! Both column families share one write-ahead log, of which a crash leaves a prefix. RocksDB cannot tell a
//! torn tail from damage to synced records, so a `watermark` outside the database records what was synced,
//! and `integrity` checks the files against it before they are opened for writes.

pub(crate) mod integrity;
pub(crate) mod manifest;
pub(crate) mod options;
pub(crate) mod rocks;
pub(crate) mod wal;
pub(crate) mod watermark;
