//! The requests and pushes of configs.

pub mod calls;
pub mod pushes;
