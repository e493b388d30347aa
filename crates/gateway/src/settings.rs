//! Settings for the client ports.

use std::time::Duration;

use base::tls::CertFiles;
use ipnet::IpNet;

pub struct GatewaySettings {
    pub tls: Option<ClientTls>,
    pub connections_max: usize,
    /// Applies to a TLS handshake, a request head, a request body and a reply. Large bodies get more time.
    pub timeout: Duration,
    /// The proxies whose `X-Forwarded-For` and `X-Real-IP` headers are trusted.
    pub proxies: Vec<IpNet>,
    /// The node's host names, besides `localhost`.
    pub host_names: Vec<String>,
    pub is_on_loopback: bool,
}

#[derive(Clone)]
pub struct ClientTls {
    pub files: CertFiles,
    pub is_required: bool,
    /// Whether a client may show no certificate, although `files` has authorities.
    pub is_client_certificate_optional: bool,
}
