//! A client of raftconf's own HTTP API.
//!
//! [`types`] has the JSON of `/api/v1`, which the server uses too. [`Client`] makes calls to any of several
//! nodes, and repeats one only where the caller says that this is safe.

mod certificates;
mod exit;
mod http;
mod printable;
mod server_list;
mod tokens;
pub mod types;

pub use crate::certificates::Certificates;
pub use crate::exit::Exit;
pub use crate::http::{CALL_TIMEOUT, Client, Connection, Repeat, describe, with_body, with_query};
pub use crate::printable::printable;
pub use crate::server_list::ServerList;
pub use crate::tokens::Tokens;
