//! Service discovery: registration, lists and pushes, and the leader's watch over what is alive.
//!
//! | Module | Job |
//! |---|---|
//! | `instances`, `discovery`, `catalog`, `edits` | The operations of providers, consumers and operators |
//! | `cache`, `listing`, `groups` | This node's copy of the registry, and the lists that are made from it |
//! | `registrar`, `queue` | Commit the changes of this node's providers, in order and under its lease |
//! | `sessions` | Decides when the instances of a connection go |
//! | `hub`, `outbox`, `dispatcher`, `pollers` | Subscriptions and pushes |
//! | `liveness` | What this node can tell the leader about its lease and about beats |
//! | `expiry`, `timers`, `probes`, `resolver` | The leader's tasks |

pub(crate) mod cache;
pub(crate) mod catalog;
pub(crate) mod discovery;
pub(crate) mod dispatcher;
pub(crate) mod edits;
pub(crate) mod expiry;
pub(crate) mod groups;
pub(crate) mod hub;
pub(crate) mod instances;
pub(crate) mod listing;
pub(crate) mod liveness;
pub(crate) mod outbox;
pub(crate) mod pollers;
pub(crate) mod probes;
pub(crate) mod proposer;
pub(crate) mod queue;
pub(crate) mod registrar;
pub(crate) mod resolver;
pub(crate) mod sessions;
pub(crate) mod start;
pub(crate) mod timers;
