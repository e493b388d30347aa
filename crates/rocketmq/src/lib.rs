//! The remoting protocol of RocketMQ's name server, for RocketMQ 4.9 and 5.x.
//!
//! [`serve`] translates each call into one of the services, and holds no rules of its own. It closes a connection
//! whose frame is malformed. It also closes one whose read this node cannot answer, because no error code makes a
//! client try another node, and several codes make one act on a wrong conclusion.

mod bare_keys;
mod calls;
mod connection;
mod error;
mod frame;
mod reader;
mod registration;
mod replies;
mod request;

pub use crate::connection::serve;
