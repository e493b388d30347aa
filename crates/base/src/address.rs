//! The names and addresses of nodes, as operators write them.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

const NAME_BYTES_MAX: usize = 64;

/// A host and a port. The host may be a name, which is resolved again for each connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port @ 1..))) if is_host(host) => Ok(Self { host: host.into(), port }),
            _ => Err(format!("write the address {text:?} as HOST:PORT, such as 10.0.0.1:7848")),
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub fn parse_node_name(name: &str) -> Result<String, String> {
    if !is_plain(name) || name.len() > NAME_BYTES_MAX {
        return Err(format!(
            "{name:?} is no node name; use up to {NAME_BYTES_MAX} ASCII letters, digits and _ - ."
        ));
    }
    Ok(name.into())
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn is_host(host: &str) -> bool {
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    bracketed.map_or(is_plain(host), |address| address.parse::<Ipv6Addr>().is_ok())
}
