//! Looks up the host names of the instances that are probed.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use base::blocking::WorkQueue;
use base::env::Env;
use tokio::time::timeout;

/// A lookup blocks its thread and cannot be cancelled, so an outage of DNS must not take all threads.
const CONCURRENT_MAX: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Resolver(WorkQueue);

pub enum Lookup {
    Found(Vec<IpAddr>),
    Failed,
    /// This says nothing about the host.
    TimedOut,
}

impl Resolver {
    pub fn new(env: &Env) -> Self {
        Self(WorkQueue::new(env, CONCURRENT_MAX))
    }

    /// `address` has a host and a port.
    pub async fn look_up(&self, address: String) -> Lookup {
        if let Ok(literal) = address.parse::<SocketAddr>() {
            return Lookup::Found(vec![literal.ip()]);
        }
        match timeout(TIMEOUT, self.0.run(move || address.to_socket_addrs())).await {
            Ok(Ok(found)) => Lookup::Found(found.map(|one| one.ip()).collect()),
            Ok(Err(_)) => Lookup::Failed,
            Err(_) => Lookup::TimedOut,
        }
    }
}
