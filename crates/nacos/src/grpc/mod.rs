//! The gRPC protocol of Nacos 2.x and 3.x: JSON messages over one unary call and one stream.

mod calls;
mod config;
mod connection;
mod framing;
mod fuzzy_watch;
mod naming;
mod replies;
mod requests;
mod server;
mod stream;

pub use server::serve;

#[allow(non_camel_case_types, reason = "the names are those of the wire schema")]
mod pb {
    include!(concat!(env!("OUT_DIR"), "/_.rs"));
}
