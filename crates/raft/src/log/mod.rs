//! The Raft log, the vote and the node's identity, in the log family of the engine.
//!
//! An append is readable at once from the in-memory `tail`, and the `writer` makes it durable. Appends that
//! queue during one sync share the next. `compaction` purges old entries, and `recovery` rewrites the log of
//! a stopped node.

pub(crate) mod compaction;
pub(crate) mod position;
pub(crate) mod reader;
pub(crate) mod records;
pub(crate) mod recovery;
pub(crate) mod storage;
pub(crate) mod store;
pub(crate) mod tail;
pub(crate) mod writer;
