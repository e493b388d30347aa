use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use tracing_subscriber::EnvFilter;

use super::access::Access;
use super::limits::Limits;
use super::tls::Tls;
use crate::node::{self, HostPort, LogRetention, Peers, Rates, ReadMode, Settings, parse_node_name};
use crate::{doors, service};

#[derive(Args)]
pub struct Serve {
    /// This node's name, as in --peers
    #[arg(long, env = "RAFTCONF_NAME", default_value = "n1", value_parser = parse_node_name)]
    name: String,

    /// Where the node keeps its identity, log, state and dump files
    #[arg(long, env = "RAFTCONF_DATA_DIR", default_value = "raftconf-data", value_name = "DIR")]
    data_dir: PathBuf,

    /// The HTTP address. Client gRPC is on its port + 1000
    #[arg(long, env = "RAFTCONF_LISTEN", default_value = "127.0.0.1:8848", value_name = "HOST:PORT", value_parser = resolve)]
    listen: SocketAddr,

    /// The HTTP address to give clients in the server list, if they cannot use that of --listen
    #[arg(long, env = "RAFTCONF_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<HostPort>,

    /// All nodes of the cluster, this one included. Leave it out to run a single node
    #[arg(long, env = "RAFTCONF_PEERS", value_name = "NAME=HOST:PORT,...")]
    peers: Option<Peers>,

    /// What the node answers when it has no quorum
    #[arg(long, env = "RAFTCONF_READ_MODE", default_value = "degrade", value_name = "MODE")]
    read_mode: ReadMode,

    /// How long history is kept. A config's last ten versions are kept whatever their age
    #[arg(long, env = "RAFTCONF_HISTORY_KEEP", default_value = "30d", value_name = "TIME", value_parser = humantime::parse_duration)]
    history_keep: Duration,

    /// Log entries kept for nodes that lag. One that is further behind gets a snapshot
    #[arg(long, env = "RAFTCONF_LOG_KEEP_ENTRIES", default_value_t = 100_000, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    log_keep_entries: u32,

    /// The same bound in MiB. The log is cut back when it passes either
    #[arg(long, env = "RAFTCONF_LOG_KEEP_MIB", default_value_t = 1024, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    log_keep_mib: u32,

    /// Writes are refused while less disk space than this is free
    #[arg(long, env = "RAFTCONF_RESERVE_MIB", default_value_t = 256, value_name = "N")]
    reserve_mib: u32,

    /// What to log: a level, or a list such as info,raftconf::push=debug
    #[arg(long, env = "RAFTCONF_VERBOSITY", default_value = "info", value_name = "FILTER", value_parser = log_filter)]
    verbosity: EnvFilter,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    tls: Tls,

    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let stderr = std::io::stderr;
        tracing_subscriber::fmt()
            .with_env_filter(self.verbosity)
            .with_writer(stderr)
            .with_ansi(stderr().is_terminal())
            .with_target(false)
            // It would report a closed stderr on stderr, and panic.
            .log_internal_errors(false)
            .init();

        let advertised = self.advertise.iter().map(|address| address.host.clone());
        let doors = doors::Settings {
            tls: self.tls.for_clients()?,
            connections_max: self.limits.make_room_for_connections(),
            timeout: self.limits.request_timeout,
            proxies: self.access.trusted_proxies.clone(),
            host_names: self
                .access
                .host_names
                .iter()
                .map(|name| name.trim().into())
                .chain(advertised)
                .collect(),
            is_on_loopback: self.listen.ip().is_loopback(),
        };
        let rates = Rates::new(self.limits.client_read_rate, self.limits.client_write_rate);
        let settings = Settings {
            name: self.name,
            data_dir: self.data_dir,
            listen: self.listen,
            advertise: self.advertise,
            peers: self.peers.unwrap_or_default(),
            retention: LogRetention {
                entries: self.log_keep_entries.into(),
                bytes: u64::from(self.log_keep_mib) << 20,
            },
            reserve_bytes: u64::from(self.reserve_mib) << 20,
            listens_max: self.limits.max_listens,
            security: self.access.into_security(self.tls.for_peers())?,
            service: service::Settings { read_mode: self.read_mode, history_life: self.history_keep, rates },
            doors,
        };
        node::run(settings)
    }
}

fn resolve(address: &str) -> Result<SocketAddr, String> {
    let mut found =
        address.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:8848"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}

/// openraft logs each failed call to a peer, where the node logs once that the peer is down.
fn log_filter(directives: &str) -> Result<EnvFilter, String> {
    EnvFilter::try_new(format!("openraft=off,{directives}")).map_err(|error| error.to_string())
}
