//! The systems, and how to run one node of each with its default settings.

use std::env;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use harness::{Nacos, Subnet};
use itertools::Itertools;

pub const NODES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, clap::ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum System {
    Raftconf,
    Etcd,
    #[strum(serialize = "r-nacos")]
    #[value(name = "r-nacos")]
    Rnacos,
    #[strum(serialize = "Nacos")]
    Nacos,
}

impl System {
    /// Nacos binds some ports on all addresses, so each of its nodes needs its own port number.
    pub fn address(self, node: usize, subnet: &Subnet) -> SocketAddr {
        let address = subnet.http(host(node));
        (address.ip(), address.port() + if self == Self::Nacos { 2 * node as u16 } else { 0 }).into()
    }

    /// Nacos needs a long warm-up before a measurement, because the JVM must compile its hot code.
    pub fn warm_up(self) -> Duration {
        Duration::from_secs(if self == Self::Nacos { 30 } else { 1 })
    }

    /// Nodes count from 0.
    pub fn command(self, node: usize, subnet: &Subnet, data_dir: &Path) -> Result<Command> {
        if self == Self::Nacos {
            let members = (0..NODES).map(|node| self.address(node, subnet)).collect_vec();
            let mut command = Nacos::command(data_dir, members[node], &members, false)?;
            // These are the sizes in its startup.sh.
            command.env("JDK_JAVA_OPTIONS", "-Xms2g -Xmx2g -Xmn1g");
            return Ok(command);
        }
        let mut command = Command::new(program(&format!("{self:?}"))?);
        command.env_clear();
        let (name, address) = (format!("n{}", host(node)), subnet.http(host(node)));
        let peers = |scheme| {
            (0..NODES).map(host).map(|host| format!("n{host}={scheme}{}", subnet.peer(host))).join(",")
        };
        match self {
            Self::Raftconf => {
                command.args(["serve", "--name", &name, "--listen", &address.to_string()]);
                command.args(["--peers", &peers(""), "--data-dir"]).arg(data_dir);
            }
            Self::Etcd => {
                let (clients, own) =
                    (format!("http://{address}"), format!("http://{}", subnet.peer(host(node))));
                command.args(["--name", &name, "--initial-cluster", &peers("http://")]);
                command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
                command.args(["--listen-peer-urls", &own, "--initial-advertise-peer-urls", &own]);
                command.arg("--data-dir").arg(data_dir);
            }
            Self::Rnacos => {
                // r-nacos nodes use the client gRPC port for peer traffic.
                let grpc = |node| format!("{}:{}", subnet.http(host(node)).ip(), address.port() + 1000);
                command.env("RNACOS_DATA_DIR", data_dir).envs([
                    ("RNACOS_SDK_HOST", address.ip().to_string()),
                    ("RNACOS_HTTP_PORT", address.port().to_string()),
                    ("RNACOS_HTTP_CONSOLE_PORT", "0".into()),
                    ("RNACOS_RAFT_NODE_ID", host(node).to_string()),
                    ("RNACOS_RAFT_NODE_ADDR", grpc(node)),
                ]);
                command.envs((node > 0).then(|| ("RNACOS_RAFT_JOIN_ADDR", grpc(0))));
            }
            Self::Nacos => {}
        }
        Ok(command)
    }
}

pub fn host(node: usize) -> u8 {
    node as u8 + 1
}

/// The path that `scripts/bench` has put in the environment.
pub fn program(name: &str) -> Result<std::ffi::OsString> {
    let variable = format!("BENCH_{}", name.to_uppercase());
    env::var_os(&variable).with_context(|| format!("{variable} is not set; run scripts/bench"))
}
