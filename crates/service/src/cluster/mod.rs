//! Operations on the cluster itself: membership, backups, rebalancing and consistency checks.

pub(crate) mod admin;
pub(crate) mod backup;
pub(crate) mod balance;
pub(crate) mod cache;
pub(crate) mod queries;
pub(crate) mod responder;
pub(crate) mod verify;
