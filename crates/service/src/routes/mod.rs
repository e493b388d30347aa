//! RocketMQ's name server: the routes of topics, the brokers that register them, and the KV settings.
//!
//! A broker registers with every node, and any of them may commit what that changes. It is then held as an instance
//! that beats is. Each node notes what it hears in its `presence`, and the leader asks all members and commits only
//! the `expiry` of a broker that none of them has.

pub(crate) mod access;
pub(crate) mod admin;
pub(crate) mod brokers;
pub(crate) mod cache;
pub(crate) mod expiry;
pub(crate) mod presence;
pub(crate) mod proposer;
pub(crate) mod reads;
pub(crate) mod sessions;
pub(crate) mod start;
pub(crate) mod timers;
