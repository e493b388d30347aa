//! Ends the faults of a majority or of all machines, and requires progress within a bound.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use itertools::{Itertools, iproduct};
use promises::operation::{Answer, Call, ClientId, Time};
use strum::VariantArray;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::cluster::machine::Machine;
use crate::cluster::machines::Cluster;
use crate::fault::Fault;
use crate::nemesis::choice::shuffled;
use crate::nemesis::network::Split;
use crate::reach::RarePath;
use crate::wait::until;
use crate::workload::client::Client;
use crate::workload::target::Target;
use crate::world::disk::{DiskFaults, RESERVE_BYTES};
use crate::world::os::now;
use crate::world::process::Threads;

/// A node that was told to terminate has this long to stop and to start again.
const START_TIME_MAX: Duration = Duration::from_secs(15);
/// After a write has passed, each member has this long to get its vote back and to serve.
const CATCH_UP_TIME_MAX: Duration = Duration::from_secs(30);
const PROGRESS_TIME_MAX: Duration = Duration::from_secs(10);
const WRITE_INTERVAL: Duration = Duration::from_millis(200);
/// The leader looks for expired history every ten seconds while a member is short of space.
const LOW_DISK_TIME: Duration = Duration::from_secs(12);

/// Heals as few machines as make a quorum. The others keep their faults for as long as that takes.
pub async fn heal_majority(target: &Arc<Target>) -> Result<()> {
    let (cluster, mut healed) = (&target.cluster, shuffled(&target.cluster));
    while !healed.is_empty() && cluster.has_quorum_in(&healed[1..]) {
        healed.remove(0);
    }
    // A removal may have been on its way, after which these machines are no quorum.
    let is_quorum = || cluster.has_quorum_in(&healed);
    if is_quorum() {
        stall_leader_outside(cluster, &healed);
        heal(cluster, &healed).await?;
        // Any node may take the write, as a leader that is not healed may still have a quorum.
        let has_progressed = progress(target, &cluster.in_service()).await;
        let names = healed.iter().map(|machine| machine.index).join("+");
        ensure!(
            has_progressed || !is_quorum(),
            "no write has passed for {PROGRESS_TIME_MAX:?}, with {names} healed"
        );
        if has_progressed && healed.len() < cluster.members().len() {
            cluster.world.trace.reach(RarePath::ProgressOfMajorityAlone);
        }
    }
    end_faults(cluster, &cluster.machines);
    Ok(())
}

/// A leader whose disk hangs, or whose port refuses connections, still sends heartbeats. So it is the hardest one
/// for the others to do without.
fn stall_leader_outside(cluster: &Cluster, healed: &[Arc<Machine>]) {
    if cluster.world.chance(0.3)
        && let Some(leader) = cluster.leader().and_then(|machine| machine.running())
        && healed.iter().all(|machine| machine.index != leader.node)
    {
        leader.hold(Threads::Blocking, Time::MAX);
        cluster.world.trace.fault(Fault::StalledThreads, format!("[Blocking] of {}", leader.node));
        if cluster.world.chance(0.3) {
            let refusal = Split::to_one(cluster, leader.node).refuse_connections(cluster);
            cluster.world.trace.fault(Fault::RefusedConnections, refusal);
        }
    }
}

/// Ends all faults, and waits until each member runs.
pub async fn start_all(cluster: &Cluster) -> Result<()> {
    cluster.members().iter().for_each(|machine| machine.set_in_service(true));
    end_faults(cluster, &cluster.machines);
    heal(cluster, &cluster.in_service()).await
}

pub async fn heal_all(target: &Arc<Target>) -> Result<()> {
    let cluster = &target.cluster;
    start_all(cluster).await?;
    let has_progressed = progress(target, &cluster.in_service()).await;
    ensure!(has_progressed, "no write has passed for {PROGRESS_TIME_MAX:?}, with all nodes healed");
    until(CATCH_UP_TIME_MAX, || find_unready(cluster).is_none()).await;
    find_unready(cluster).map_or(Ok(()), |problem| Err(anyhow!("after {CATCH_UP_TIME_MAX:?}, {problem}")))
}

/// With every disk below its reserve, a healed cluster must still take a removal.
pub async fn check_low_disks(target: &Arc<Target>) -> Result<()> {
    let (cluster, client) = (&target.cluster, Client::new(target, ClientId::Nemesis));
    let (node, end) = (cluster.members()[0].index, now() + LOW_DISK_TIME);
    let (key, _) = client.publish_unique(node).await;
    cluster.world.trace.note("all disks are below their reserve");
    for machine in &cluster.machines {
        let short_bytes = RESERVE_BYTES * 3 / 4;
        *machine.disk.faults.lock() = DiskFaults { short_until: end, short_bytes, ..DiskFaults::default() };
    }
    sleep(LOW_DISK_TIME / 2).await;
    let answer = client.call(node, key, Call::Remove).await;
    ensure!(answer == Answer::Done, "a removal on a disk that is low on space was {answer}");
    cluster.world.trace.reach(RarePath::RemovalOnLowDisk);
    sleep(end.saturating_sub(now())).await;
    Ok(())
}

/// If the only fault is that the leader's port refuses connections, the other nodes must come to take writes.
pub async fn check_unreachable_leader(target: &Arc<Target>) -> Result<()> {
    let cluster = &target.cluster;
    let Some(leader) = cluster.leader() else {
        return Ok(());
    };
    let others = cluster.members().into_iter().filter(|machine| machine.index != leader.index).collect_vec();
    if !cluster.has_quorum_in(&others) {
        return Ok(());
    }
    let refusal = Split::to_one(cluster, leader.index).refuse_connections(cluster);
    cluster.world.trace.fault(Fault::RefusedConnections, refusal);
    heal(cluster, &others).await?;
    ensure!(
        progress(target, &others).await,
        "no write has passed for {PROGRESS_TIME_MAX:?} on the nodes that cannot call {}",
        leader.index
    );
    cluster.world.trace.reach(RarePath::ProgressWithoutUnreachableLeader);
    heal_all(target).await
}

async fn heal(cluster: &Cluster, machines: &[Arc<Machine>]) -> Result<()> {
    cluster
        .world
        .trace
        .note(format_args!("{} are healed", machines.iter().map(|machine| machine.index).join("+")));
    end_faults(cluster, machines);
    let is_up = |machine: &Arc<Machine>| {
        machine.open_port().is_some_and(|port| !port.process.terminate.is_cancelled())
    };
    until(START_TIME_MAX, || machines.iter().all(is_up)).await;
    let down = machines.iter().filter(|machine| !is_up(machine)).map(|machine| machine.index).join("+");
    ensure!(down.is_empty(), "{down} has not started within {START_TIME_MAX:?}");
    Ok(())
}

/// A fault of any other machine, or of one of its links, then lasts until the next call.
fn end_faults(cluster: &Cluster, healed: &[Arc<Machine>]) {
    cluster.world.allow_faults(false);
    let is_healed = |machine: &Machine| healed.iter().any(|one| one.index == machine.index);
    let new_end =
        |is_healed: bool, until: Time| if is_healed || until <= now() { Time::ZERO } else { Time::MAX };
    for (from, to) in iproduct!(&cluster.machines, &cluster.machines) {
        cluster.tcp.links.change(from.index, to.index, |link| {
            for until in
                [&mut link.cut_until, &mut link.refusing_until, &mut link.lossy_until, &mut link.slow_until]
            {
                *until = new_end(is_healed(from) && is_healed(to), *until);
            }
        });
    }
    for machine in &cluster.machines {
        let new_end = |until| new_end(is_healed(machine), until);
        let DiskFaults { slow_until, short_until, failing_syncs_until, .. } =
            &mut *machine.disk.faults.lock();
        [slow_until, short_until, failing_syncs_until].into_iter().for_each(|until| *until = new_end(*until));
        let down_until = machine.schedule.borrow().down_until;
        machine.keep_down_until(new_end(down_until));
        for (process, &threads) in iproduct!(machine.running(), Threads::VARIANTS) {
            process.hold(threads, new_end(process.held_until(threads)));
        }
    }
}

/// Returns whether a new write was acknowledged in time. The machines are tried in turn.
async fn progress(target: &Arc<Target>, machines: &[Arc<Machine>]) -> bool {
    let (mut writes, deadline, mut has_passed) = (JoinSet::new(), now() + PROGRESS_TIME_MAX, false);
    for machine in machines.iter().cycle() {
        let (client, node) = (Client::new(target, ClientId::Nemesis), machine.index);
        writes.spawn(async move { client.publish_unique(node).await.1 == Answer::Done });
        sleep(WRITE_INTERVAL).await;
        while let Some(is_done) = writes.try_join_next() {
            has_passed |= is_done.unwrap_or_default();
        }
        if has_passed || now() >= deadline {
            break;
        }
    }
    // A write that is cancelled would be missing from the history.
    writes.detach_all();
    has_passed
}

fn find_unready(cluster: &Cluster) -> Option<String> {
    let Ok(membership) = cluster.possible_memberships().into_iter().exactly_one() else {
        return Some("a change of the members is not committed".into());
    };
    if membership.get_joint_config().len() > 1 {
        return Some("the configuration is still joint".into());
    }
    membership.nodes().find_map(|(id, member)| {
        let Some(machine) = cluster.machines.iter().find(|machine| machine.intact_id() == Some(*id)) else {
            return Some(format!("{} has not been replaced or accepted", member.name));
        };
        machine.set_in_service(true);
        let is_serving = machine.open_port().is_some_and(|port| {
            port.services.availability.has_quorum() && port.services.availability.check_healthy().is_ok()
        });
        (!is_serving).then(|| format!("{} does not serve", member.name))
    })
}
