//! The ports of a node, and how they follow from its settings.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, bail};
use base::address::HostPort;
use raft::Peers;
use tokio::net::TcpListener;

/// Nacos SDKs are given the HTTP port, and add this offset to find the gRPC port.
const GRPC_PORT_OFFSET: u16 = 1000;

pub struct Addresses {
    pub http: SocketAddr,
    pub grpc: SocketAddr,
    pub peer: Option<SocketAddr>,
    pub namesrv: Option<SocketAddr>,
}

pub struct Ports {
    pub http: TcpListener,
    pub grpc: TcpListener,
    pub peer: Option<TcpListener>,
    pub namesrv: Option<TcpListener>,
}

impl Addresses {
    pub fn new(
        listen: SocketAddr,
        peer_listen: Option<SocketAddr>,
        name: &str,
        peers: &Peers,
    ) -> anyhow::Result<Self> {
        let Some(grpc_port) = listen.port().checked_add(GRPC_PORT_OFFSET).filter(|_| listen.port() != 0)
        else {
            bail!(
                "--listen needs a port from 1 to {}, as gRPC is on that port + 1000",
                u16::MAX - GRPC_PORT_OFFSET
            );
        };
        let peer = match peers.get(name) {
            _ if peer_listen.is_some() && peers.is_empty() => {
                bail!("--peer-listen needs --peers, with the members to join")
            }
            _ if peer_listen.is_some() => peer_listen,
            // For a host name, bind the IP of --listen, as the name may not resolve yet or may change.
            Some(own) => Some(own.to_string().parse().unwrap_or(SocketAddr::new(listen.ip(), own.port))),
            None if peers.is_empty() => None,
            None => bail!(
                "--peers does not list {name}; set --name to one of {}, or --peer-listen for a learner",
                peers.names().join(", ")
            ),
        };
        Ok(Self { http: listen, grpc: SocketAddr::new(listen.ip(), grpc_port), peer, namesrv: None })
    }

    /// Guesses the address at which clients reach this node. `own` is its entry in `--peers`.
    pub fn for_clients(&self, own: Option<&HostPort>) -> HostPort {
        let host = match (own, self.host_ip()) {
            (Some(own), ip) if ip.is_unspecified() => own.host.clone(),
            (_, IpAddr::V4(ip)) => ip.to_string(),
            (_, IpAddr::V6(ip)) => format!("[{ip}]"),
        };
        HostPort { host, port: self.http.port() }
    }

    /// If the HTTP port is on all interfaces, the peer address may still name a specific IP.
    fn host_ip(&self) -> IpAddr {
        self.peer.map(|peer| peer.ip()).filter(|_| self.http.ip().is_unspecified()).unwrap_or(self.http.ip())
    }

    pub fn beyond_loopback(&self) -> Option<IpAddr> {
        [Some(self.http), self.peer]
            .into_iter()
            .flatten()
            .map(|address| address.ip())
            .find(|ip| !ip.is_loopback())
    }

    pub async fn bind(&self) -> anyhow::Result<Ports> {
        Ok(Ports {
            http: bind(self.http, "HTTP", "--listen").await?,
            grpc: bind(self.grpc, "gRPC", "--listen").await?,
            peer: match self.peer {
                Some(address) => {
                    Some(bind(address, "peers", "this node's entry in --peers or --peer-listen").await?)
                }
                None => None,
            },
            namesrv: match self.namesrv {
                Some(address) => Some(bind(address, "RocketMQ", "--namesrv-listen").await?),
                None => None,
            },
        })
    }
}

async fn bind(address: SocketAddr, purpose: &str, setting: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| {
        format!("cannot listen for {purpose} on {address} (free the port, or change {setting})")
    })
}
