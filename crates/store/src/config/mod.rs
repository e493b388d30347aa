//! The records of configs, their history and their namespaces.
//!
//! A config's record holds all about it but its content, which is stored under its version. History is
//! written in the same batch as the change, and keeps the replaced content where it is.

pub(crate) mod applier;
pub(crate) mod observer;
pub(crate) mod view;
