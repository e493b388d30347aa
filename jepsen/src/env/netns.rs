//! An environment in which each node has its own network namespace and disk, joined by a bridge.
//!
//! It runs in private mount, network and PID namespaces. It therefore changes nothing on the host, and the
//! kernel removes all of it when the process exits for any reason.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use harness::{Node, Signal};
use itertools::Itertools;
use promises::operation::NodeIndex;

use super::command::run;
use super::environment::{Environment, Host};
use super::firewall::PEER_PORT;
use super::switches::{Switch, SwitchGuard};
use super::volume::Volume;

const HTTP_PORT: u16 = 8848;
const CLIENTS_ADDRESS: &str = "10.48.0.254/24";
const HOSTS: &str = "/run/hosts";

pub struct NetnsEnv(Vec<Machine>);

struct Machine {
    node: RefCell<Node>,
    volume: Volume,
    switches: PathBuf,
}

/// Returns a command that runs `program` in new namespaces, as `NetnsEnv::build` requires.
pub fn sandboxed(program: &Path) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid"]);
    command.args(["--mount-proc", "--kill-child"]).arg(program);
    command
}

impl NetnsEnv {
    /// Starts the nodes, with their logs in `logs`.
    pub fn build(binary: &Path, size: usize, flags: &[String], logs: &Path) -> Result<Self> {
        ensure!(std::process::id() == 1, "the environment must be built in namespaces of its own");
        let shim = std::env::current_exe()?.with_file_name("libjepsen_shim.so");
        ensure!(shim.exists(), "{} is missing; scripts/jepsen builds it", shim.display());

        let options = format!("size={}", (size as u64 + 1) * Volume::BYTES);
        run("mount", &["-t", "tmpfs", "-o", &options, "jepsen", "/run"])?;
        fs::write(HOSTS, "")?;
        run("mount", &["--bind", HOSTS, "/etc/hosts"])?;
        ip("link set lo up")?;
        ip("link add switch up type bridge")?;
        ip(&format!("address add {CLIENTS_ADDRESS} dev switch"))?;

        let nodes = (0..size).map(NodeIndex);
        let peers = nodes.clone().map(|node| format!("{node}={node}:{PEER_PORT}")).join(",");
        let secret = format!("--cluster-secret={:032x}", rand::random::<u128>());
        let access = [secret, "--allow-anonymous".into()];
        let machines = nodes.map(|index| {
            let machine = Machine::build(index, binary, &shim, logs)?;
            machine.node.borrow_mut().peers.clone_from(&peers);
            machine.node.borrow_mut().flags.extend([flags, &access].concat());
            Ok(machine)
        });
        let netns = Self(machines.collect::<Result<_>>()?);
        netns.resolve_names(true)?;
        netns.nodes().into_iter().try_for_each(|node| netns.start(node))?;
        Ok(netns)
    }

    pub fn volume(&self, node: NodeIndex) -> &Volume {
        &self.0[node.0].volume
    }

    pub fn set_switch(&self, node: NodeIndex, switch: Switch) -> Result<SwitchGuard> {
        switch.set_in(&self.0[node.0].switches)
    }

    /// Turns the resolution of the nodes' host names on or off. No DNS server is reachable.
    pub fn resolve_names(&self, resolve: bool) -> Result<()> {
        let names =
            self.nodes().into_iter().filter(|_| resolve).map(|node| format!("{} {node}\n", ip_of(node)));
        Ok(fs::write(HOSTS, format!("127.0.0.1 localhost\n{}", names.format("")))?)
    }
}

impl Machine {
    fn build(index: NodeIndex, binary: &Path, shim: &Path, logs: &Path) -> Result<Self> {
        ip(&format!("netns add {index}"))?;
        ip(&format!("link add {index} up master switch type veth peer name eth0 netns {index}"))?;
        ip(&format!("-netns {index} address add {}/24 dev eth0", ip_of(index)))?;
        ip(&format!("-netns {index} link set eth0 up"))?;
        ip(&format!("-netns {index} link set lo up"))?;

        let volume = Volume::create(format!("/run/{index}"))?;
        let switches = PathBuf::from(format!("/run/{index}.switches"));
        fs::create_dir(&switches)?;
        // The symlink avoids spaces in the path, at which the loader would split `LD_PRELOAD`.
        let preload = switches.join("shim.so");
        std::os::unix::fs::symlink(shim, &preload)?;

        let mut node = Node::new(binary, &index.to_string(), (ip_of(index), HTTP_PORT).into(), logs);
        node.data_dir = volume.path("data");
        node.flags.push(format!("--failpoints={}", switches.display()));
        let launcher = [
            "nsenter".into(),
            format!("--net={}", namespace_of(index).display()),
            "env".into(),
            format!("LD_PRELOAD={}", preload.display()),
            format!("JEPSEN_SWITCHES={}", switches.display()),
        ];
        node.command.splice(..0, launcher.map(OsString::from));
        Ok(Self { node: node.into(), volume, switches })
    }
}

impl Environment for NetnsEnv {
    fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().map(|machine| machine.node.borrow().listen).collect()
    }

    fn host(&self, node: NodeIndex) -> Result<Host> {
        Ok(Host { ip: ip_of(node), namespace: namespace_of(node) })
    }

    fn start(&self, node: NodeIndex) -> Result<()> {
        self.0[node.0].node.borrow_mut().start()
    }

    fn signal(&self, node: NodeIndex, signal: Signal) -> Result<()> {
        self.0[node.0].node.borrow().signal(signal)
    }

    fn is_running(&self, node: NodeIndex) -> Result<bool> {
        let mut node = self.0[node.0].node.borrow_mut();
        node.ended()?;
        Ok(node.is_started())
    }

    fn data_dir(&self, node: NodeIndex) -> Result<PathBuf> {
        Ok(self.0[node.0].node.borrow().data_dir.clone())
    }

    fn log(&self, node: NodeIndex) -> Result<String> {
        self.0[node.0].node.borrow().log_text()
    }
}

fn ip_of(node: NodeIndex) -> Ipv4Addr {
    Ipv4Addr::new(10, 48, 0, node.0 as u8 + 1)
}

fn namespace_of(node: NodeIndex) -> PathBuf {
    format!("/run/netns/{node}").into()
}

fn ip(arguments: &str) -> Result<()> {
    run("ip", &arguments.split(' ').collect_vec()).map(drop)
}
