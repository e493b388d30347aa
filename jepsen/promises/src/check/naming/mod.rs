//! The checkers of service discovery.

pub mod dead;
mod lives;
pub(super) mod present;
pub mod subscribers;
