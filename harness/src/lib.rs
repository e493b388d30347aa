//! Runs real raftconf processes and talks to them as clients do. Its clients never retry.

mod authority;
mod cluster;
mod files;
mod grpc;
mod http;
mod nacos;
mod node;
mod sdk_process;
mod wait;

pub use authority::{Authority, Certified, flag};
pub use base::failpoint::Failpoint;
pub use cluster::{Cluster, Subnet};
pub use files::{checksums, copy_dir};
pub use grpc::{Client, Connection, Message, Stream};
pub use http::{Http, Reply};
pub use nacos::Nacos;
pub use node::{Node, Signal};
pub use sdk_process::SdkProcess;
pub use wait::{PATIENCE, eventually, in_time};

/// The group of every config that a client here is not told the group of.
pub const GROUP: &str = "G";

/// The md5 of `content`, as the protocol writes it.
pub fn md5(content: &str) -> String {
    hex::encode(<md5::Md5 as md5::Digest>::digest(content))
}
