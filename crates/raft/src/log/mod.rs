//! The Raft log, the vote and the node's identity, in a write-ahead log of their own.
//!
//! An append is readable at once from the in-memory `tail`, and the `writer` makes it durable. Appends that
//! queue during one sync share the next. `storage` turns edits into records of the `wal`, and `stored` reads them
//! back through its `index`. `compaction` purges old entries, and `recovery` rewrites the log of a stopped node.

pub(crate) mod compaction;
pub(crate) mod format_1;
pub(crate) mod hard_state;
pub(crate) mod index;
pub(crate) mod position;
pub(crate) mod reader;
pub(crate) mod records;
pub(crate) mod recovery;
pub(crate) mod storage;
pub(crate) mod store;
pub(crate) mod stored;
pub(crate) mod tail;
pub(crate) mod wal;
pub(crate) mod writer;
