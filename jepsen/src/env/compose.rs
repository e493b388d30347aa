//! The containers of a Compose cluster that `scripts/jepsen` has started for this run.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::Signal;
use itertools::Itertools;
use promises::operation::NodeIndex;

use super::command::run;
use super::environment::{Environment, Host};

pub struct Compose {
    containers: Vec<String>,
    addresses: Vec<SocketAddr>,
}

impl Compose {
    /// `containers` are those of n1, n2 and so on, in that order.
    pub fn attach(containers: Vec<String>) -> Result<Self> {
        let published =
            |container: &String| anyhow::Ok(run("docker", &["port", container, "8848"])?.trim().parse()?);
        Ok(Self { addresses: containers.iter().map(published).try_collect()?, containers })
    }

    fn docker(&self, node: NodeIndex, arguments: &[&str]) -> Result<String> {
        run("docker", &[arguments, &[&self.containers[node.0]]].concat())
    }

    fn inspect(&self, node: NodeIndex, template: &str) -> Result<String> {
        Ok(self.docker(node, &["inspect", "--format", template])?.trim().into())
    }
}

impl Environment for Compose {
    fn addresses(&self) -> Vec<SocketAddr> {
        self.addresses.clone()
    }

    fn host(&self, node: NodeIndex) -> Result<Host> {
        let ip = self.inspect(node, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")?;
        // A container on the host network has no address, and firewall rules there would affect the host.
        ensure!(!ip.is_empty(), "the container of {node} has no address of its own");
        Ok(Host { ip: ip.parse()?, namespace: self.inspect(node, "{{.NetworkSettings.SandboxKey}}")?.into() })
    }

    fn start(&self, node: NodeIndex) -> Result<()> {
        self.docker(node, &["start"]).map(drop)
    }

    fn signal(&self, node: NodeIndex, signal: Signal) -> Result<()> {
        self.docker(node, &["kill", "--signal", &signal.as_raw().to_string()]).map(drop)
    }

    fn is_running(&self, node: NodeIndex) -> Result<bool> {
        Ok(self.inspect(node, "{{.State.Running}}")?.parse()?)
    }

    fn data_dir(&self, node: NodeIndex) -> Result<PathBuf> {
        Ok(format!("/proc/{}/root/data", self.inspect(node, "{{.State.Pid}}")?).into())
    }

    fn log(&self, node: NodeIndex) -> Result<String> {
        self.docker(node, &["logs"])
    }
}
