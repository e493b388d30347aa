//! The flags of each command, and what it does with them.

pub mod accounts;
pub mod admin;
pub mod configs;
pub mod migrate;
pub mod namespaces;
pub mod naming;
pub mod remote;
pub mod rocketmq;
pub(crate) mod serve_stale;
