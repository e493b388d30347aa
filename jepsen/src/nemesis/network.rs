//! Partitions. Unless it says otherwise, clients still reach every node.

use anyhow::Result;
use itertools::iproduct;
use rand::prelude::*;

use super::{ActiveFault, names};
use crate::env::{Firewall, Rule, Traffic};
use crate::operation::NodeIndex;

impl ActiveFault<'_> {
    pub(super) async fn leader_cut_off(&mut self) -> Result<bool> {
        self.detail = self.leader().to_string();
        self.partition(&self.isolating(&[self.leader()])).await
    }

    pub(super) async fn minority(&mut self) -> Result<bool> {
        let minority = self.pick(self.majority() - 1);
        self.detail = names(&minority);
        self.partition(&self.isolating(&minority)).await
    }

    /// Two halves, and one node that reaches both.
    pub(super) async fn bridge(&mut self) -> Result<bool> {
        let half = self.nodes.len() / 2;
        let (left, right) = (&self.nodes[..half], &self.nodes[half + 1..]);
        self.detail = format!("{} | {} | {}", names(left), self.nodes[half], names(right));
        self.partition(&between(left, right)).await
    }

    /// All reach one follower, and no one else. Of five, only that one can lead.
    pub(super) async fn hub(&mut self) -> Result<bool> {
        let spokes = self.all_but(&[self.follower()]);
        self.detail = self.follower().to_string();
        self.partition(&between(&spokes, &spokes)).await
    }

    pub(super) async fn one_way(&mut self) -> Result<bool> {
        let (node, inbound, only_calls): (_, bool, bool) =
            (self.pick_one(), self.rng.random(), self.rng.random());
        let traffic = if only_calls { Traffic::CallsFrom } else { Traffic::From };
        let rule = |other| if inbound { (node, traffic(other)) } else { (other, traffic(node)) };
        let rules: Vec<_> =
            self.all_but(&[node]).into_iter().map(rule).map(|(at, drops)| Rule { at, drops }).collect();
        let (what, way) = (if only_calls { "calls" } else { "packets" }, if inbound { "to" } else { "from" });
        self.detail = format!("no {what} {way} {node}");
        self.partition(&rules).await
    }

    /// For long enough that the node's listeners must move.
    pub(super) async fn cut_from_peers(&mut self) -> Result<bool> {
        let node = self.pick_one();
        self.detail = node.to_string();
        self.partition_until_delivered(&self.isolating(&[node])).await
    }

    /// A node loses its clients too, and says nothing to them.
    pub(super) async fn blackout(&mut self) -> Result<bool> {
        let node = self.pick_one();
        self.detail = node.to_string();
        self.partition_until_delivered(
            &[self.isolating(&[node]), vec![Rule { at: node, drops: Traffic::Percent(100) }]].concat(),
        )
        .await
    }

    pub(super) async fn packet_loss(&mut self) -> Result<bool> {
        let percent = self.rng.random_range(5..=30);
        self.detail = format!("{percent}%");
        let rules: Vec<_> =
            self.nodes.iter().map(|&at| Rule { at, drops: Traffic::Percent(percent) }).collect();
        let firewall = Firewall::install(self.ctx.env, &rules)?;
        self.hold(2.0, 5.0).await;
        Ok(firewall.remove()? > 0)
    }

    pub(super) fn isolating(&self, nodes: &[NodeIndex]) -> Vec<Rule> {
        between(nodes, &self.all_but(nodes))
    }

    pub(super) fn all_but(&self, nodes: &[NodeIndex]) -> Vec<NodeIndex> {
        self.nodes.iter().copied().filter(|node| !nodes.contains(node)).collect()
    }

    async fn partition(&mut self, rules: &[Rule]) -> Result<bool> {
        let firewall = Firewall::install(self.ctx.env, rules)?;
        self.expect_writes().await;
        self.hold(1.0, 6.0).await;
        Ok(firewall.remove()? > 0)
    }

    async fn partition_until_delivered(&mut self, rules: &[Rule]) -> Result<bool> {
        let firewall = Firewall::install(self.ctx.env, rules)?;
        self.expect_writes().await;
        self.hold(1.0, 1.5).await;
        self.ctx.expect_deliveries(&format!("during {}", self.fault)).await;
        Ok(firewall.remove()? > 0)
    }
}

fn between(left: &[NodeIndex], right: &[NodeIndex]) -> Vec<Rule> {
    let pairs = iproduct!(left, right).chain(iproduct!(right, left));
    pairs.map(|(&at, &from)| Rule { at, drops: Traffic::From(from) }).collect()
}
