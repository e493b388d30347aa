//! Hands committed entries to the state machine, and wakes whoever waits for them.

pub(crate) mod applier;
pub(crate) mod tracker;
