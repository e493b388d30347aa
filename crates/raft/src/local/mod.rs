//! A node's local state: its identity, its free disk space, and whether its data directory can be trusted.

pub(crate) mod copy_guard;
pub(crate) mod disk;
pub(crate) mod node;
pub(crate) mod peer_positions;
pub(crate) mod peers;
