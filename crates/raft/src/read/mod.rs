//! Linearizable reads, by Raft's ReadIndex.
//!
//! A read waits at a read barrier: the leader confirms with a quorum that it still leads, and this node
//! applies all that the leader had committed by then. There are no leases, which would trust clocks.

pub(crate) mod batcher;
pub(crate) mod read_index;
