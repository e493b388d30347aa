//! The checkers of service discovery.

pub mod dead;
mod lives;
pub(crate) mod present;
pub mod subscribers;
