//! The web console.

mod browser;
pub mod security;
