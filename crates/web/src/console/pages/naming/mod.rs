//! The pages of service discovery.

pub mod events;
mod heading;
pub mod instances;
pub mod services;
pub mod settings;
pub mod subscribers;
