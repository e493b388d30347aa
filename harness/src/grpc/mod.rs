//! The Nacos gRPC protocol, frame by frame.

mod client;
mod connection;
mod message;

pub use client::Client;
pub use connection::{Connection, Stream};
pub use message::Message;

mod pb {
    include!(concat!(env!("OUT_DIR"), "/_.rs"));
}
