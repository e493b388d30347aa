//! The commands of service discovery.

mod arguments;
pub mod instances;
pub mod services;
