//! The layer between a client's socket and a front end.
//!
//! [`Gateway::accept`] accepts connections of any protocol. It limits their number, handles TLS, and closes
//! them at shutdown. [`HttpConnection`] builds on it for HTTP/1 and gRPC. It blocks cross-site requests,
//! buffers each body within the node's memory budget, runs the handler, and counts the reply against the
//! budget until it is sent.
//!
//! A request that is rejected here has changed nothing. This crate depends on no service: the binary passes
//! in what it needs.

mod gateway;
mod http;
mod rejection;
mod settings;

pub use crate::gateway::{Accepted, Certificates, Gateway, Socket, is_certified};
pub use crate::http::browser::{ChecksCsrfToken, is_same_origin};
pub use crate::http::connection::{
    BufferedRequest, ClientAddress, HttpConnection, Protocol, ReadOnly, ReplyBytes, discard,
};
pub use crate::http::context_path::ContextPath;
pub use crate::http::credentials::credentials;
pub use crate::http::http1::serve_http1;
pub use crate::http::response::{json_response, status_of};
pub use crate::rejection::Rejection;
pub use crate::settings::{ClientTls, GatewaySettings};
