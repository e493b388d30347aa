//! The Nacos gRPC protocol, frame by frame.

mod client;
mod connection;
mod message;
mod naming;

pub use client::Client;
pub use connection::{Connection, Stream};
pub use message::Message;
pub use naming::{NamingCalls, NamingClient};

mod pb {
    include!(concat!(env!("OUT_DIR"), "/_.rs"));
}
