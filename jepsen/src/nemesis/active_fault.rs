//! The state of a fault in progress, with the choice of victims and the checks that all faults share.

use std::cell::RefCell;
use std::time::Duration;

use promises::fault::Fault;
use promises::history::Checker;
use promises::operation::NodeIndex;
use rand::prelude::*;
use tokio::time::sleep;

use super::context::FaultContext;
use super::membership::Membership;
use crate::plan::Mode;

pub struct ActiveFault<'a> {
    pub ctx: &'a FaultContext<'a>,
    pub mode: Mode,
    pub membership: &'a RefCell<Membership>,
    pub kind: Fault,
    pub rng: StdRng,
    /// The leader first, and then the others in random order.
    pub nodes: Vec<NodeIndex>,
    /// Whether this is the only active fault. Only then is it known whether a majority is connected.
    pub alone: bool,
    pub detail: String,
}

impl ActiveFault<'_> {
    pub fn leader(&self) -> NodeIndex {
        self.nodes[0]
    }

    pub fn follower(&self) -> NodeIndex {
        self.nodes[1]
    }

    pub fn all_but(&self, nodes: &[NodeIndex]) -> Vec<NodeIndex> {
        self.nodes.iter().copied().filter(|node| !nodes.contains(node)).collect()
    }

    pub fn majority(&self) -> usize {
        self.nodes.len() / 2 + 1
    }

    /// Picks `count` victims. Half of the time they start with the leader, and else with a follower.
    pub fn pick(&mut self, count: usize) -> Vec<NodeIndex> {
        let skipped = usize::from(self.rng.random::<bool>());
        self.nodes.iter().cycle().skip(skipped).take(count).copied().collect()
    }

    pub fn pick_one(&mut self) -> NodeIndex {
        self.pick(1)[0]
    }

    pub fn pick_one_or_all(&mut self) -> Vec<NodeIndex> {
        if self.rng.random() { self.pick(1) } else { self.nodes.clone() }
    }

    /// Lets the fault last for between `shortest` and `longest` seconds.
    pub async fn hold(&mut self, shortest: f64, longest: f64) {
        sleep(Duration::from_secs_f64(self.rng.random_range(shortest..=longest))).await;
    }

    /// Declares that a majority is up and connected despite this fault, so writes must succeed.
    pub async fn expect_writes(&self) {
        if self.alone {
            self.ctx.expect_writes(&format!("during {}", self.kind)).await;
        }
    }

    /// Records a violation of `checker` unless `holds` is true.
    pub fn require(&self, checker: Checker, holds: bool, otherwise: impl std::fmt::Display) {
        if !holds {
            self.ctx.target.recorder.observe(checker, false, format!("during {}, {otherwise}", self.kind));
        }
    }
}

pub fn names(nodes: &[NodeIndex]) -> String {
    itertools::join(nodes, " ")
}
