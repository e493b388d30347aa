//! Authentication, authorization, accounts and the audit log.
//!
//! Accounts are replicated state, of which `access` keeps a copy in memory. Each operation gets an
//! `AuthContext` from the `authorizer`, and that is the one place where grants are checked.

pub(crate) mod access;
pub(crate) mod accounts;
pub(crate) mod audit;
pub(crate) mod authorizer;
pub(crate) mod context;
pub(crate) mod lru_map;
pub(crate) mod passwords;
pub(crate) mod rate;
pub(crate) mod tokens;
pub(crate) mod ui_permissions;
