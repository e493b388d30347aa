//! The workload of service discovery, which all happens in one service. Each life of a provider has an instance of
//! its own, so a list shows exactly whose registration it reflects.

pub mod calls;
pub mod clients;
pub mod transport;
