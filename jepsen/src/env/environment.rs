//! The operations on nodes that both the namespaces and the Compose cluster support.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use harness::Signal;
use promises::operation::NodeIndex;

/// The methods block briefly. That does not delay the clients, which run on other threads.
pub trait Environment {
    /// The HTTP addresses at which clients reach the nodes.
    fn addresses(&self) -> Vec<SocketAddr>;
    fn host(&self, node: NodeIndex) -> Result<Host>;
    fn start(&self, node: NodeIndex) -> Result<()>;
    fn signal(&self, node: NodeIndex, signal: Signal) -> Result<()>;
    fn is_running(&self, node: NodeIndex) -> Result<bool>;
    fn data_dir(&self, node: NodeIndex) -> Result<PathBuf>;
    /// Returns the node's output over all its starts.
    fn log(&self, node: NodeIndex) -> Result<String>;

    fn nodes(&self) -> Vec<NodeIndex> {
        (0..self.addresses().len()).map(NodeIndex).collect()
    }
}

pub struct Host {
    /// The address at which its peers reach the node.
    pub ip: Ipv4Addr,
    pub namespace: PathBuf,
}
