use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::{Index, IndexMut};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::node::Node;
use crate::wait::eventually;

const LOG_LINES_SHOWN: usize = 30;

/// Loopback addresses with free ports, which no other cluster takes while this value lives.
pub struct Subnet {
    network: [u8; 2],
    port: u16,
    _claim: TcpListener,
}

impl Subnet {
    pub fn claim() -> Result<Self> {
        let attempt = || {
            let network = [rand::random_range(1..=254), rand::random()];
            let host = Ipv4Addr::new(127, network[0], network[1], 254);
            let claim = TcpListener::bind((host, 0)).ok()?;
            let port = claim.local_addr().ok()?.port();
            // Something that listens on all addresses may hold the gRPC port or the peer port.
            TcpListener::bind((host, port.checked_add(1000)?))
                .and(TcpListener::bind((host, port - 1000)))
                .ok()?;
            Some(Self { network, port, _claim: claim })
        };
        (0..100).find_map(|_| attempt()).context("found no free ports on loopback")
    }

    pub fn http(&self, host: u8) -> SocketAddr {
        (Ipv4Addr::new(127, self.network[0], self.network[1], host), self.port).into()
    }

    pub fn peer(&self, host: u8) -> SocketAddr {
        (self.http(host).ip(), self.port - 1000).into()
    }
}

/// Nodes on loopback, named n1, n2 and so on, and indexed from 0.
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub subnet: Subnet,
    pub dir: TempDir,
}

impl Cluster {
    /// Prepares the nodes without starting them.
    pub fn new(binary: impl AsRef<Path>, size: u8, flags: &[&str]) -> Result<Self> {
        let (subnet, dir) = (Subnet::claim()?, tempfile::Builder::new().prefix("raftconf-test-").tempdir()?);
        let nodes = (1..=size).map(|host| {
            let mut node = new_node(binary.as_ref(), host, &subnet, dir.path());
            node.flags = flags.iter().map(ToString::to_string).collect();
            node
        });
        let mut cluster = Self { nodes: nodes.collect(), subnet, dir };
        if size > 1 {
            cluster.place(1..=size);
        }
        Ok(cluster)
    }

    /// Assigns these hosts of the subnet to the nodes in order, and sets `--peers` to match.
    pub fn place(&mut self, hosts: impl IntoIterator<Item = u8>) {
        let mut peers = Vec::new();
        for (node, host) in self.nodes.iter_mut().zip(hosts) {
            node.listen = self.subnet.http(host);
            peers.push(format!("{}={}", node.name, self.subnet.peer(host)));
        }
        self.nodes.iter_mut().for_each(|node| node.peers = peers.join(","));
    }

    /// Prepares a node that lists the others in `--peers`, and returns its index. The node is not started,
    /// and is not a member yet. Only a future voter lists itself too.
    pub fn push_node(&mut self, is_voter: bool) -> usize {
        let host = self.nodes.len() as u8 + 1;
        let (first, name, own) = (&self.nodes[0], format!("n{host}"), self.subnet.peer(host));
        let mut node = new_node(first.command[0].as_ref(), host, &self.subnet, self.dir.path());
        (node.peers, node.flags, node.token) =
            (first.peers.clone(), first.flags.clone(), first.token.clone());
        if is_voter {
            node.peers += &format!(",{name}={own}");
        } else {
            node.flags.push(format!("--peer-listen={own}"));
        }
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Like [`Self::push_node`], and starts the node.
    pub fn start_another(&mut self, is_voter: bool) -> Result<usize> {
        let index = self.push_node(is_voter);
        self[index].start()?;
        Ok(index)
    }

    /// The node's name and its address for peers, as in `--peers`.
    pub fn entry(&self, index: usize) -> String {
        format!("{}={}", self[index].name, self.subnet.peer(index as u8 + 1))
    }

    /// Starts the nodes that are down, and waits until all are ready.
    pub async fn start(&mut self) -> Result<()> {
        self.nodes.iter_mut().filter(|node| !node.is_started()).try_for_each(Node::start)?;
        for node in &self.nodes {
            node.ready().await?;
        }
        Ok(())
    }

    pub fn running(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_started())
    }

    /// Waits until all running nodes report the same running leader, and returns its index.
    pub async fn leader(&self) -> Result<usize> {
        eventually("one leader", async || {
            let mut named = Vec::new();
            for node in self.running() {
                named.push(node.http().cluster().await?["leader"].clone());
            }
            named.dedup();
            ensure!(named.len() == 1, "the nodes name {named:?}");
            let leader = self.nodes.iter().position(|node| node.is_started() && named[0] == *node.name);
            leader.with_context(|| format!("the nodes name {}", named[0]))
        })
        .await
    }

    /// The indexes of the leader and the two followers of a cluster of three.
    pub async fn roles(&self) -> Result<[usize; 3]> {
        let leader = self.leader().await?;
        Ok([0, 1, 2].map(|offset| (leader + offset) % 3))
    }
}

fn new_node(binary: &Path, host: u8, subnet: &Subnet, dir: &Path) -> Node {
    let mut node = Node::new(binary, &format!("n{host}"), subnet.http(host), dir);
    node.failpoints = Some(dir.join(format!("n{host}.failpoints")));
    node
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Node {
        &mut self.nodes[index]
    }
}

/// Prints the end of each node's log, which the test runner shows only if the test fails.
impl Drop for Cluster {
    fn drop(&mut self) {
        for node in &mut self.nodes {
            node.kill();
            let log = node.log_text().unwrap_or_default();
            let skipped = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
            log.lines().skip(skipped).for_each(|line| eprintln!("{} | {line}", node.name));
        }
    }
}
