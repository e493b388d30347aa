//! The web console.

mod browser;
mod guards;
