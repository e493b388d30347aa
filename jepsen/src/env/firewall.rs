//! Drops packets with nftables, inside the nodes' own network namespaces.

use anyhow::{Context, Result};
use itertools::Itertools;
use promises::operation::NodeIndex;

use super::command::run;
use super::environment::{Environment, Host};

pub const PEER_PORT: u16 = 7848;

/// Drops inbound traffic at one node.
#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub at: NodeIndex,
    pub drops: Traffic,
}

#[derive(Debug, Clone, Copy)]
pub enum Traffic {
    From(NodeIndex),
    /// Only packets of connections that the other node has opened.
    CallsFrom(NodeIndex),
    /// A share of all packets, including those of clients.
    Percent(u8),
}

/// The rules stay installed until `remove` is called.
pub struct Firewall(Vec<Host>);

impl Firewall {
    pub fn install(env: &dyn Environment, rules: &[Rule]) -> Result<Self> {
        let hosts: Vec<Host> = env.nodes().into_iter().map(|node| env.host(node)).try_collect()?;
        for (index, host) in hosts.iter().enumerate() {
            let own = rules.iter().filter(|rule| rule.at.0 == index).map(|rule| match rule.drops {
                Traffic::From(node) => format!("ip saddr {}", hosts[node.0].ip),
                Traffic::CallsFrom(node) => format!("ip saddr {} tcp dport {PEER_PORT}", hosts[node.0].ip),
                Traffic::Percent(percent) => format!("numgen random mod 100 <= {}", percent - 1),
            });
            let own =
                own.map(|packets| format!("iifname != lo {packets} counter name dropped drop;")).join(" ");
            let chain = format!("chain input {{ type filter hook input priority 0; {own} }}");
            nft(host, &format!("table ip jepsen {{ counter dropped {{}}; {chain}; }}"))?;
        }
        Ok(Self(hosts))
    }

    /// Returns how many packets were dropped.
    pub fn remove(self) -> Result<u64> {
        let remove = |host| {
            let counter = nft(host, "list counter ip jepsen dropped")?;
            nft(host, "delete table ip jepsen")?;
            let packets = counter.split_whitespace().skip_while(|word| *word != "packets").nth(1);
            Ok(packets.context("nft shows no count of packets")?.parse::<u64>()?)
        };
        self.0.iter().map(remove).sum()
    }
}

fn nft(host: &Host, script: &str) -> Result<String> {
    run("nsenter", &[&format!("--net={}", host.namespace.display()), "nft", script])
}
