//! Who listens to what on this node, and which of them must still be notified of a change.
//!
//! Apply marks a changed key in the outbox of each of its listeners, and never waits for one. An outbox
//! merges repeated changes, so a slow client gets less work and no backlog. A listen is registered before
//! its md5 is compared, so no change falls between the two.

pub(crate) mod hub;
pub(crate) mod outbox;
pub(crate) mod recent_pollers;
#[cfg(test)]
mod tests;
