//! The requests and pushes of service discovery.

pub mod calls;
pub mod pushes;
mod requests;
