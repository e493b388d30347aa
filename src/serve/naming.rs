//! The flags of service discovery.

use std::time::Duration;

use clap::Args;
use cli::time_span::parse_span;
use ipnet::IpNet;
use model::naming::RegistryLimits;
use service::{NamingSettings, ProbeNetworks};

use crate::serve::access::parse_network;

/// A lease is renewed each second, and a member may take two more to answer.
const GRACE_MIN: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(next_help_heading = "Service discovery")]
pub struct NamingFlags {
    /// How long instances stay listed after their node has died or has disconnected them
    #[arg(long, env = "RAFTCONF_INSTANCE_GRACE", default_value = "90s", value_name = "TIME", value_parser = parse_grace)]
    instance_grace: Duration,

    /// The networks in which persistent instances are probed [default: none are probed]
    #[arg(long, env = "RAFTCONF_PROBE_NETWORKS", value_name = "CIDR,...", value_delimiter = ',', value_parser = parse_network)]
    probe_networks: Vec<IpNet>,

    /// The most services in the cluster
    #[arg(long, env = "RAFTCONF_MAX_SERVICES", default_value_t = RegistryLimits::DEFAULT.services, value_name = "N")]
    max_services: u64,

    /// The most instances in the cluster
    #[arg(long, env = "RAFTCONF_MAX_INSTANCES", default_value_t = RegistryLimits::DEFAULT.instances, value_name = "N")]
    max_instances: u64,
}

impl From<NamingFlags> for NamingSettings {
    fn from(flags: NamingFlags) -> Self {
        Self {
            grace: flags.instance_grace,
            limits: RegistryLimits { services: flags.max_services, instances: flags.max_instances },
            probe_networks: ProbeNetworks(flags.probe_networks.into()),
        }
    }
}

fn parse_grace(text: &str) -> Result<Duration, String> {
    match parse_span(text)? {
        grace if grace < GRACE_MIN => {
            Err(format!("give at least {GRACE_MIN:?}, or live nodes would lose their instances"))
        }
        grace => Ok(grace),
    }
}
