//! RocketMQ's routes and KV settings. Apply and readers use their copy in memory, and the records only rebuild that.

pub(crate) mod applier;
pub(crate) mod records;
