//! The commands that run a cluster. Those in `recover` and `from_dump` work on a stopped node's
//! directory, and the others are clients of `/api/v1`.

pub mod backup;
pub mod from_dump;
pub mod members;
pub mod recover;
pub mod status;
