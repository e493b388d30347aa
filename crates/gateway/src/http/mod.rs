//! The layer for protocols on HTTP: HTTP/1 itself, and gRPC.

pub(crate) mod browser;
pub(crate) mod connection;
pub(crate) mod context_path;
pub(crate) mod credentials;
pub(crate) mod forwarded;
pub(crate) mod http1;
pub(crate) mod response;
#[cfg(test)]
mod tests;
pub(crate) mod unreadable;
