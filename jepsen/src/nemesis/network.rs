//! Network partitions. Clients can still reach every node, unless a fault says otherwise.

use anyhow::Result;
use itertools::iproduct;
use promises::operation::NodeIndex;
use rand::prelude::*;

use super::active_fault::{ActiveFault, names};
use crate::env::{Firewall, Rule, Traffic};

pub async fn leader_cut_off(fault: &mut ActiveFault<'_>) -> Result<bool> {
    fault.detail = fault.leader().to_string();
    partition(fault, &isolating(fault, &[fault.leader()])).await
}

pub async fn minority(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let minority = fault.pick(fault.majority() - 1);
    fault.detail = names(&minority);
    partition(fault, &isolating(fault, &minority)).await
}

/// Splits the cluster into two halves and one node that reaches both.
pub async fn bridge(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let half = fault.nodes.len() / 2;
    let (left, right) = (&fault.nodes[..half], &fault.nodes[half + 1..]);
    fault.detail = format!("{} | {} | {}", names(left), fault.nodes[half], names(right));
    partition(fault, &between(left, right)).await
}

/// Each node reaches only one follower. In a cluster of five, only that follower can become leader.
pub async fn hub(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let spokes = fault.all_but(&[fault.follower()]);
    fault.detail = fault.follower().to_string();
    partition(fault, &between(&spokes, &spokes)).await
}

pub async fn one_way(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (node, inbound, only_calls): (_, bool, bool) =
        (fault.pick_one(), fault.rng.random(), fault.rng.random());
    let traffic = if only_calls { Traffic::CallsFrom } else { Traffic::From };
    let rule = |other| if inbound { (node, traffic(other)) } else { (other, traffic(node)) };
    let rules: Vec<_> =
        fault.all_but(&[node]).into_iter().map(rule).map(|(at, drops)| Rule { at, drops }).collect();
    let (what, way) = (if only_calls { "calls" } else { "packets" }, if inbound { "to" } else { "from" });
    fault.detail = format!("no {what} {way} {node}");
    partition(fault, &rules).await
}

/// Isolates a node for so long that its listeners must move to another.
pub async fn cut_from_peers(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    fault.detail = node.to_string();
    partition_until_delivered(fault, &isolating(fault, &[node])).await
}

/// Isolates a node from its clients too, without closing their connections.
pub async fn blackout(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    fault.detail = node.to_string();
    let drop_all = Rule { at: node, drops: Traffic::Percent(100) };
    partition_until_delivered(fault, &[isolating(fault, &[node]), vec![drop_all]].concat()).await
}

pub async fn packet_loss(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let percent = fault.rng.random_range(5..=30);
    fault.detail = format!("{percent}%");
    let rules: Vec<_> = fault.nodes.iter().map(|&at| Rule { at, drops: Traffic::Percent(percent) }).collect();
    let firewall = Firewall::install(fault.ctx.env, &rules)?;
    fault.hold(2.0, 5.0).await;
    Ok(firewall.remove()? > 0)
}

pub fn isolating(fault: &ActiveFault<'_>, nodes: &[NodeIndex]) -> Vec<Rule> {
    between(nodes, &fault.all_but(nodes))
}

async fn partition(fault: &mut ActiveFault<'_>, rules: &[Rule]) -> Result<bool> {
    let firewall = Firewall::install(fault.ctx.env, rules)?;
    fault.expect_writes().await;
    fault.hold(1.0, 6.0).await;
    Ok(firewall.remove()? > 0)
}

async fn partition_until_delivered(fault: &mut ActiveFault<'_>, rules: &[Rule]) -> Result<bool> {
    let firewall = Firewall::install(fault.ctx.env, rules)?;
    fault.expect_writes().await;
    fault.hold(1.0, 1.5).await;
    fault.ctx.expect_deliveries(&format!("during {}", fault.kind)).await;
    Ok(firewall.remove()? > 0)
}

fn between(left: &[NodeIndex], right: &[NodeIndex]) -> Vec<Rule> {
    let pairs = iproduct!(left, right).chain(iproduct!(right, left));
    pairs.map(|(&at, &from)| Rule { at, drops: Traffic::From(from) }).collect()
}
