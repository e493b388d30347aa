//! Faults of processes and clocks.

use std::sync::atomic::Ordering;

use itertools::Itertools;
use promises::operation::NodeIndex;
use strum::VariantArray;

use crate::cluster::machines::Cluster;
use crate::fault::Stop;
use crate::nemesis::choice::{shuffled, span, victim};
use crate::world::os::now;
use crate::world::process::Threads;

const JUMP_MS_MAX: usize = 3_600_000;
/// This is longer than history is kept.
const WRONG_BY_MS: i64 = 40 * 24 * 3_600_000;

pub fn stop_one(cluster: &Cluster, stop: Stop) -> Option<String> {
    let (machine, span) = (victim(cluster)?, span(&cluster.world));
    machine.stop(stop, span).then(|| format!("{} for {span:.3?}", machine.index))
}

pub fn stop_several(cluster: &Cluster) -> Option<String> {
    let (world, mut machines) = (&cluster.world, shuffled(cluster));
    let stop = world.choose(Stop::VARIANTS)?;
    machines.truncate(2 + world.below(machines.len()));
    machines.retain(|machine| machine.stop(stop, span(world)));
    (!machines.is_empty())
        .then(|| format!("{stop} of {}", machines.iter().map(|machine| machine.index).join("+")))
}

pub fn hold(cluster: &Cluster, threads: &[Threads]) -> Option<String> {
    let (process, span) = (victim(cluster)?.running()?, span(&cluster.world));
    threads.iter().for_each(|&kind| process.hold(kind, process.held_until(kind).max(now() + span)));
    Some(format!("{threads:?} of {} for {span:.3?}", process.node))
}

pub fn jump_clock(cluster: &Cluster) -> Option<String> {
    let offset_ms = cluster.world.below(2 * JUMP_MS_MAX) as i64 - JUMP_MS_MAX as i64;
    set_clock(cluster, victim(cluster)?.index, offset_ms)
}

/// Only one machine of a run gets such a clock, as a majority of them would rightly expire the history.
pub fn break_clock(cluster: &Cluster) -> Option<String> {
    let first_choice = victim(cluster)?.index;
    let node = *cluster.wrong_clock.get_or_init(|| first_choice);
    set_clock(cluster, node, cluster.world.choose(&[WRONG_BY_MS, -WRONG_BY_MS])?)
}

fn set_clock(cluster: &Cluster, node: NodeIndex, offset_ms: i64) -> Option<String> {
    let before = cluster.machines[node.0].clock_offset_ms.swap(offset_ms, Ordering::Relaxed);
    (before != offset_ms).then(|| format!("{node} is {offset_ms} ms ahead"))
}
