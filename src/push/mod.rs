//! Who listens to what on this node, and which of them must still be told of a change.

mod inbox;
mod registry;
#[cfg(test)]
mod tests;

pub use inbox::Notice;
pub use registry::{Listen, Registry, Subscription, TooManyListens};
