//! The commands that run a cluster. All but `recover` are clients of `/api/v1`.

pub mod backup;
pub mod members;
pub mod recover;
pub mod status;
