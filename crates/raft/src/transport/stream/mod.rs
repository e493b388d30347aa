//! The one stream between a leader and a follower.
//!
//! The leader opens it, and sends its appends. The follower sends their replies, the proposals that it forwards,
//! and its requests for a read index. So messages that are ready together share a packet, and a follower serves
//! clients even if a firewall refuses its own calls to the leader.

pub(crate) mod follower;
pub(crate) mod leader;

/// When this many appends are unanswered, new entries gather into the next one.
pub const APPENDS_IN_FLIGHT_MAX: usize = 16;
