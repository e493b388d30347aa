//! Faults of the network.

use std::time::Duration;

use itertools::{Itertools, iproduct};
use promises::operation::{NodeIndex, Time};

use crate::cluster::machines::Cluster;
use crate::nemesis::choice::{shuffled, span};
use crate::world::network::Link;
use crate::world::os::now;

const SLOW_BY_MAX: Duration = Duration::from_millis(800);

/// Two groups of machines, whose links are broken until some time.
pub struct Split {
    from: Vec<NodeIndex>,
    to: Vec<NodeIndex>,
    until: Time,
}

impl Split {
    pub fn of_all(cluster: &Cluster) -> Option<Self> {
        let mut from = shuffled(cluster).iter().map(|machine| machine.index).collect_vec();
        let size = 1 + cluster.world.below(Some(from.len() / 2).filter(|half| *half > 0)?);
        let mut to = from.split_off(size);
        if cluster.world.chance(0.5) {
            std::mem::swap(&mut from, &mut to);
        }
        Some(Self { from, to, until: now() + span(&cluster.world) })
    }

    pub fn of_two(cluster: &Cluster) -> Option<Self> {
        let Self { from, to, until } = Self::of_all(cluster)?;
        Some(Self { from: from[..1].into(), to: to[..1].into(), until })
    }

    pub fn to_one(cluster: &Cluster, node: NodeIndex) -> Self {
        let from = cluster.machines.iter().map(|machine| machine.index).filter(|other| *other != node);
        Self { from: from.collect(), to: vec![node], until: now() + span(&cluster.world) }
    }

    pub fn cut(self, cluster: &Cluster) -> String {
        let reverse = Self { from: self.to.clone(), to: self.from.clone(), ..self };
        reverse.cut_one_way(cluster);
        self.cut_one_way(cluster) + ", and back"
    }

    pub fn cut_one_way(&self, cluster: &Cluster) -> String {
        self.change(cluster, |link| link.cut_until = self.until.max(link.cut_until))
    }

    pub fn lose_packets(self, cluster: &Cluster) -> String {
        self.change(cluster, |link| link.lossy_until = self.until)
    }

    pub fn slow_down(self, cluster: &Cluster) -> String {
        let slow_by = cluster.world.up_to(SLOW_BY_MAX);
        self.change(cluster, |link| (link.slow_until, link.slow_by) = (self.until, slow_by))
    }

    /// The callers may take the refusal for the death of their leader.
    pub fn refuse_connections(self, cluster: &Cluster) -> String {
        cluster.tcp.reset(|[from, to]| self.from.contains(&from) && self.to.contains(&to));
        self.change(cluster, |link| link.refusing_until = self.until)
    }

    fn change(&self, cluster: &Cluster, change: impl Fn(&mut Link)) -> String {
        iproduct!(&self.from, &self.to).for_each(|(from, to)| cluster.tcp.links.change(*from, *to, &change));
        format!("{} to {} until {:.3?}", self.from.iter().join("+"), self.to.iter().join("+"), self.until)
    }
}

pub fn reset_connections(cluster: &Cluster) -> Option<String> {
    let node = shuffled(cluster).first()?.index;
    let count = cluster.tcp.reset(|nodes| nodes.contains(&node) && cluster.world.chance(0.5));
    (count > 0).then(|| format!("{count} of {node}"))
}
