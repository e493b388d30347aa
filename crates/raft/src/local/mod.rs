//! What a node knows about itself: who it is, whether its disk has room, and whether its disk can be trusted.

pub(crate) mod copy_guard;
pub(crate) mod disk;
pub(crate) mod node;
pub(crate) mod peer_positions;
pub(crate) mod peers;
