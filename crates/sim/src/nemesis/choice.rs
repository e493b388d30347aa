//! Chooses the machines that a fault hits, and how long it lasts.

use std::sync::Arc;
use std::time::Duration;

use rand::seq::SliceRandom;

use crate::cluster::machine::Machine;
use crate::cluster::machines::Cluster;
use crate::world::state::World;

/// A few faults last long enough for an election, and for a node to count itself as partitioned.
const LONG_SPAN_MAX: Duration = Duration::from_secs(9);
const LONG_SPANS_PER_SECOND: f64 = 0.15;

pub fn span(world: &World) -> Duration {
    let is_long = world.chance(LONG_SPANS_PER_SECOND * world.plan.fault_interval.as_secs_f64());
    world.up_to(if is_long { LONG_SPAN_MAX } else { 2 * world.plan.fault_span })
}

/// Returns the machines in service in a random order, in which the leader often comes first.
pub fn shuffled(cluster: &Cluster) -> Vec<Arc<Machine>> {
    let mut machines = cluster.in_service();
    cluster.world.with_rng(|rng| machines.shuffle(rng));
    if let Some(leader) = cluster.leader().filter(|_| cluster.world.chance(0.3)) {
        machines.sort_by_key(|machine| machine.index != leader.index);
    }
    machines
}

pub fn victim(cluster: &Cluster) -> Option<Arc<Machine>> {
    shuffled(cluster).into_iter().next()
}
