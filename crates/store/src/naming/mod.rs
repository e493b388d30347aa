//! The registry of services. Apply and readers use its copy in memory, and the records only rebuild that.

pub(crate) mod applier;
pub(crate) mod records;
