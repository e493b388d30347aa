//! The JSON and the paging of service discovery, for both protocols.

pub mod hosts;
pub mod instance;
pub mod names;
