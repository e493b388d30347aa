//! The operator's changes of the members. Each runs beside the other faults, and may fail.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use raft::{MemberChange, MemberRequest, MembershipError};
use service::AdminError;
use tokio::time::sleep;

use crate::cluster::machines::Cluster;
use crate::fault::{Fault, Stop};
use crate::nemesis::choice::victim;
use crate::wait::until;
use crate::workload::connection::Connection;

const START_TIMEOUT: Duration = Duration::from_secs(2);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(25);
/// The leader may still make a change whose caller has got no answer, so it counts as under way for this long.
const LATE_CHANGE_WITHIN: Duration = Duration::from_secs(3);

/// It counts as a fault only if the cluster has made the change, or may have.
pub async fn change_members(cluster: Arc<Cluster>, fault: Fault) -> Option<()> {
    let change = match fault {
        Fault::AddMember => add(&cluster).await?,
        Fault::PromoteMember => promote(&cluster)?,
        Fault::RemoveMember => MemberChange::Remove(victim(&cluster)?.index.to_string()),
        _ => MemberChange::Transfer(None),
    };
    let (detail, request) = (format!("{change:?}"), MemberRequest { change, dry_run: false });
    let connection = Connection::open(&cluster, victim(&cluster)?.index)?;
    let changed = connection.call_within(CHANGE_TIMEOUT, async move |services, caller| {
        services.cluster.change_members(&caller, request).await
    });
    let changed = changed.await;
    match &changed {
        Ok(Ok(plan)) if !plan.steps.is_empty() => cluster.world.trace.fault(fault, detail),
        Ok(Err(AdminError::Membership(MembershipError::Unknown))) => {
            cluster.world.trace.fault(fault, detail + ", of unknown outcome")
        }
        _ => {}
    }
    if matches!(changed, Err(_) | Ok(Err(AdminError::Membership(MembershipError::Unknown)))) {
        sleep(LATE_CHANGE_WITHIN).await;
    }
    Some(())
}

/// Takes a machine that is no member out of service. Half of the time its directory is kept.
pub fn retire_outsider(cluster: &Cluster) -> Option<()> {
    let machine =
        victim(cluster).filter(|machine| cluster.members().iter().all(|one| one.index != machine.index))?;
    cluster.world.trace.note(format_args!("{} is taken out of service", machine.index));
    machine.set_in_service(false);
    machine.stop(Stop::Kill, Duration::ZERO);
    if machine.intact_id().is_none() || cluster.world.chance(0.5) {
        machine.wipe();
    }
    Some(())
}

async fn add(cluster: &Cluster) -> Option<MemberChange> {
    let members = cluster.members();
    let others =
        cluster.machines.iter().filter(|machine| members.iter().all(|one| one.index != machine.index));
    let machine = cluster.world.choose(&others.collect_vec())?;
    // The peers have forgotten how far a removed node had synced, and nothing depends on that any more.
    machine.forget_rollback();
    machine.set_in_service(true);
    until(START_TIMEOUT, || machine.open_port().is_some()).await.then(|| MemberChange::Add(machine.member()))
}

fn promote(cluster: &Cluster) -> Option<MemberChange> {
    let membership = cluster.invariants.lock().committed_membership()?.clone();
    let learners = membership.nodes().filter(|(id, _)| membership.voter_ids().all(|voter| voter != **id));
    cluster
        .world
        .choose(&learners.collect_vec())
        .map(|(_, member)| MemberChange::Promote(member.name.clone()))
}
