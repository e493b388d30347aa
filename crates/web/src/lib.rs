//! raftconf's own HTTP front ends: the [`api`] (`/api/v1`, health probes and metrics) and the [`console`].
//!
//! Each exports a router for the node to mount. A handler only parses the request, calls one of the
//! `Services` and renders the response. The services enforce access control, limits and every other rule.

pub mod api;
pub mod console;
