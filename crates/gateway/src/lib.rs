//! What stands between a client's socket and a front end.
//!
//! [`Gateway::accept`] takes the connections of any protocol. It bounds their number, does TLS, and ends
//! them at shutdown. [`HttpConnection`] is one layer on that, for HTTP/1 and gRPC. It guards against web
//! pages, reads each body within the node's memory budget, runs the handler as a `Call`, and counts the
//! reply until the client has taken it.
//!
//! A request that is rejected here has changed nothing. This crate knows no service: the binary passes in
//! the little that it needs.

mod gateway;
mod http;
mod rejection;
mod settings;

pub use crate::gateway::{Accepted, Certificates, Gateway, Socket};
pub use crate::http::browser::{ChecksForms, is_own_origin};
pub use crate::http::connection::{
    BufferedRequest, ClientAddress, HttpConnection, Protocol, ReadOnly, ReplyBytes, discard,
};
pub use crate::http::context_path::ContextPath;
pub use crate::http::credentials::credentials;
pub use crate::http::http1::serve_http1;
pub use crate::http::response::{json_response, status_of};
pub use crate::settings::{ClientTls, GatewaySettings};
