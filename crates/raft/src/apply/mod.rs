//! Passes committed entries to the state machine, and wakes the tasks that wait for them.

pub(crate) mod applier;
pub(crate) mod replay;
pub(crate) mod tracker;
