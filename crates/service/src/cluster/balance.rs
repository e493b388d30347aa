//! Evens out the client streams after a node has started. A disconnected client tries the next address that
//! it knows, and compares all its listens there.
//!
//! Rebalancing runs only in bounded rounds, as a client that knows one address would be disconnected forever.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use raft::Raft;
use tokio::time::{Instant, sleep};

use crate::availability::Availability;
use crate::metrics::node::NodeMetrics;

const TICK: Duration = Duration::from_secs(1);
/// The share of a node's streams that is disconnected in each tick.
const MOVED_PERCENT: u64 = 1;

/// A round begins and ends at these differences between the most and the fewest streams on a node. A tenth of
/// the mean is added to each.
const BEGIN_ABOVE: u64 = 10;
const END_AT: u64 = 2;

const PROGRESS_TIMEOUT: Duration = Duration::from_secs(15);
const ROUND_TIMEOUT: Duration = Duration::from_secs(600);

/// No round begins this soon after bootstrap, as no restart has yet moved any clients.
const BOOTSTRAP_GRACE: Duration = Duration::from_secs(10);

pub struct Rebalancer {
    pub(crate) raft: Arc<Raft>,
    pub(crate) metrics: Arc<NodeMetrics>,
    pub(crate) availability: Arc<Availability>,
}

impl Rebalancer {
    pub async fn run(&self) {
        let grace = if self.raft.cluster().has_state() { Duration::ZERO } else { BOOTSTRAP_GRACE };
        let (grace_until, mut processes, mut round) = (Instant::now() + grace, HashMap::new(), None);
        loop {
            sleep(TICK).await;
            let status = self.raft.cluster().status();
            processes.retain(|id, _| status.members.iter().any(|member| member.id == *id));
            let serving = status
                .members
                .iter()
                .filter_map(|member| Some((member, member.live().filter(|reported| reported.serves_fresh)?)))
                .collect_vec();
            let Some((_, own)) = serving.iter().find(|(member, _)| member.name == status.node) else {
                continue;
            };
            let load = Load {
                own: own.clients.streams,
                all: serving.iter().map(|(_, reported)| reported.clients.streams).collect(),
            };
            let started = serving.iter().filter(|(member, reported)| {
                processes.insert(member.id, reported.process) != Some(reported.process)
            });
            if started.count() > 0 && Instant::now() >= grace_until {
                round = Round::begin(&load).or(round);
            }
            round = round.and_then(|round| round.advance(&load));
            for _ in 0..round.as_ref().map_or(0, |_| load.to_move()) {
                self.metrics.rebalanced.inc();
                self.availability.disconnect_oldest_stream();
            }
        }
    }
}

/// The number of streams on this node, and on each node that serves fresh reads.
struct Load {
    own: u64,
    all: Vec<u64>,
}

impl Load {
    fn mean(&self) -> u64 {
        self.all.iter().sum::<u64>().div_ceil(self.all.len() as u64)
    }

    fn spread(&self) -> u64 {
        self.all.iter().minmax().into_option().map_or(0, |(least, most)| most - least)
    }

    fn spread_exceeds(&self, slack: u64) -> bool {
        self.spread() > slack + self.mean() / 10
    }

    fn to_move(&self) -> u64 {
        self.own.saturating_sub(self.mean()).min((self.own * MOVED_PERCENT).div_ceil(100))
    }
}

struct Round {
    began: Instant,
    least_spread: u64,
    progressed: Instant,
}

impl Round {
    fn begin(load: &Load) -> Option<Self> {
        let now = Instant::now();
        load.spread_exceeds(BEGIN_ABOVE).then(|| Self {
            began: now,
            least_spread: load.spread(),
            progressed: now,
        })
    }

    fn advance(mut self, load: &Load) -> Option<Self> {
        if load.spread() < self.least_spread {
            (self.least_spread, self.progressed) = (load.spread(), Instant::now());
        }
        let is_in_time = self.progressed.elapsed() < PROGRESS_TIMEOUT && self.began.elapsed() < ROUND_TIMEOUT;
        (is_in_time && load.spread_exceeds(END_AT)).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each disconnected client moves `step` nodes on. Returns the seconds taken and the final stream counts.
    async fn settle(mut streams: Vec<u64>, step: usize) -> (u64, Vec<u64>) {
        let load = |node: usize, streams: &[u64]| Load { own: streams[node], all: streams.into() };
        let (began, mut round) = (Instant::now(), Round::begin(&load(0, &streams)));
        while let Some(running) = round.and_then(|round| round.advance(&load(0, &streams))) {
            let (before, nodes) = (streams.clone(), streams.len());
            for node in 0..nodes {
                let moved = load(node, &before).to_move();
                streams[node] -= moved;
                streams[(node + step) % nodes] += moved;
            }
            round = Some(running);
            sleep(TICK).await;
        }
        (began.elapsed().as_secs(), streams)
    }

    #[tokio::test(start_paused = true)]
    async fn streams_even_out_gradually_whichever_node_the_clients_try_next() {
        for (streams, step) in
            [vec![3000, 0, 0], vec![2000, 1000, 0], vec![1500, 1500, 0], vec![2500, 1500, 1000, 0, 0]]
                .into_iter()
                .cartesian_product([1, 2])
        {
            let (seconds, after) = settle(streams.clone(), step).await;
            assert!(
                (30..300).contains(&seconds) && after.iter().all(|one| (800..=1200).contains(one)),
                "{streams:?}: {after:?} after {seconds} s"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_round_ends_without_progress_and_never_begins_for_a_small_spread() {
        assert_eq!(settle(vec![300, 0, 0], 0).await.0, PROGRESS_TIMEOUT.as_secs());
        assert_eq!(settle(vec![10, 0, 0], 1).await.0, 0);
    }
}
