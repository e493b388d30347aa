//! How the client ports are set up.

use std::time::Duration;

use base::tls::CertFiles;
use ipnet::IpNet;

pub struct GatewaySettings {
    pub tls: Option<ClientTls>,
    pub connections_max: usize,
    /// For a handshake, the head of a request, and the body of one or of a reply.
    pub timeout: Duration,
    pub proxies: Vec<IpNet>,
    /// The names that the node goes by, besides `localhost`.
    pub host_names: Vec<String>,
    pub is_on_loopback: bool,
}

#[derive(Clone)]
pub struct ClientTls {
    pub files: CertFiles,
    pub is_required: bool,
}
