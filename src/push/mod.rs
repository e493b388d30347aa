//! Who listens to what on this node, and which of them must still be told of a change.

mod absentees;
mod inbox;
mod registry;
mod room;
#[cfg(test)]
mod tests;
mod watches;

pub use inbox::Notice;
pub use registry::{ClientKind, Listen, News, Registry, Subscription, TooManyListens};
pub use watches::{Difference, Occasion, Presence, Watch, WatchLimit};

use crate::domain::{Caller, ConfigKey};

/// Asked as each push is about to go out.
pub trait MayHear: Fn(&Caller, &ConfigKey) -> bool + Copy {}

impl<F: Fn(&Caller, &ConfigKey) -> bool + Copy> MayHear for F {}
