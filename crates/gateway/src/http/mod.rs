//! Request handling shared by HTTP/1 and gRPC.

pub(crate) mod browser;
pub(crate) mod connection;
pub(crate) mod context_path;
pub(crate) mod credentials;
pub(crate) mod forwarded;
pub(crate) mod http1;
pub(crate) mod parse_error;
pub(crate) mod response;
#[cfg(test)]
mod tests;
