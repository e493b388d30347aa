//! The addresses in flags.

use std::net::{SocketAddr, ToSocketAddrs};

pub fn resolve(address: &str) -> Result<SocketAddr, String> {
    let mut found =
        address.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:8848"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}
