//! The commands that run a cluster. All but `recover` are clients of `/api/v1`.

pub mod backup;
mod client;
pub mod members;
mod output;
pub mod recover;
pub mod status;

pub use self::client::{Client, Connection};
pub use self::output::Output;
