//! Applies a folder of files. Each file is merged three ways: with its config, and with what the folder last
//! applied.

pub(crate) mod notice;
pub(crate) mod plan;
pub(crate) mod planner;
pub(crate) mod recognition;
pub(crate) mod service;
