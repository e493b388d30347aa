//! Appends a command to the log from any node, at most once.
//!
//! The `proposer` addresses each attempt to one leader in one term, and retries only if that attempt has
//! certainly failed. The `limiter` bounds the attempts in flight. A follower forwards each at once, and the
//! leader's `batcher` appends them in groups.

pub(crate) mod batcher;
pub(crate) mod limiter;
pub(crate) mod proposer;
