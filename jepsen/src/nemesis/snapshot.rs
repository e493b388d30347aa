//! Kills or stops a node at a given step of a snapshot, by arming the failpoint of that step.

use std::time::Duration;

use anyhow::Result;
use base::failpoint::Failpoint::{self, *};
use base::failpoint::FailpointAction;
use harness::eventually;
use promises::history::Checker;
use promises::operation::NodeIndex;
use rand::prelude::*;
use tokio::time::sleep;

use super::active_fault::ActiveFault;
use super::context::poll_until;
use super::{disk, network};
use crate::env::{Firewall, Switch};

const INSTALL_STEPS: [Failpoint; 3] = [SnapshotChunkStaged, SnapshotInstalling, SnapshotSwitched];

/// This is several times the length of the log in these runs, so the node needs a snapshot.
const LAG_REVISIONS: u64 = 200;
/// A leader delays log compaction after sending a snapshot, which it may have done in the last round.
const LOG_PIN_EXPIRY: Duration = Duration::from_millis(1500);
const STEP_TIMEOUT: Duration = Duration::from_secs(8);

pub async fn crash_building(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    crash(fault, node, SnapshotBuilding, None).await
}

pub async fn crash_sending(fault: &mut ActiveFault<'_>) -> Result<bool> {
    make_lag(fault, fault.follower()).await?;
    crash(fault, fault.leader(), SnapshotChunkSent, Some(fault.follower())).await
}

pub async fn crash_installing(fault: &mut ActiveFault<'_>) -> Result<bool> {
    make_lag(fault, fault.follower()).await?;
    let step = INSTALL_STEPS[fault.rng.random_range(0..INSTALL_STEPS.len())];
    crash(fault, fault.follower(), step, Some(fault.follower())).await
}

/// Sends SIGTERM at each step in turn, on a slow disk. The node must restart with its old or new state.
pub async fn stop_installing(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (netns, node, mut stops) = (fault.ctx.netns()?, fault.follower(), 0);
    let http = fault.ctx.http(node);
    let revision =
        async || eventually("a revision", async || Ok(http.cluster().await?["revision"].as_u64())).await;
    for step in INSTALL_STEPS {
        let before = revision().await?;
        make_lag(fault, node).await?;
        let switch = netns.set_switch(node, Switch::Failpoint(step, FailpointAction::Terminate))?;
        fault.ctx.start(&[node])?;
        let slow = netns.set_switch(node, Switch::SyncDelayMs(fault.rng.random_range(20..=120)))?;
        poll_until(STEP_TIMEOUT, async || switch.was_used()).await;
        if !switch.reset()? {
            slow.reset()?;
            continue;
        }
        fault.ctx.await_exits(&[node]).await?;
        slow.reset()?;
        stops += 1;
        // Isolate the node, because the leader would resend the snapshot and so hide any lost state.
        let firewall = Firewall::install(fault.ctx.env, &network::isolating(fault, &[node]))?;
        fault.ctx.start(&[node])?;
        let after = revision().await?;
        firewall.remove()?;
        let loss = format_args!("{node} went from revision {before:?} to {after:?} at {step}");
        fault.require(Checker::Durable, after >= before, loss);
    }
    fault.detail = format!("{node} at {stops} steps");
    Ok(stops == INSTALL_STEPS.len())
}

async fn make_lag(fault: &ActiveFault<'_>, node: NodeIndex) -> Result<()> {
    fault.ctx.kill(&[node]).await?;
    sleep(LOG_PIN_EXPIRY).await;
    let http = fault.ctx.http(fault.leader());
    let revision = async || http.cluster().await.ok().and_then(|cluster| cluster["revision"].as_u64());
    let goal = revision().await.map(|revision| revision + LAG_REVISIONS);
    poll_until(STEP_TIMEOUT, async || revision().await >= goal).await;
    Ok(())
}

/// Half of the time the victim loses its power too.
async fn crash(
    fault: &mut ActiveFault<'_>,
    victim: NodeIndex,
    step: Failpoint,
    lagging: Option<NodeIndex>,
) -> Result<bool> {
    let switch = fault.ctx.netns()?.set_switch(victim, Switch::Failpoint(step, FailpointAction::Kill))?;
    fault.ctx.start(lagging.as_slice())?;
    poll_until(STEP_TIMEOUT, async || switch.was_used()).await;
    fault.detail = format!("{victim} at {step}");
    if !switch.reset()? {
        return Ok(false);
    }
    fault.ctx.await_exits(&[victim]).await?;
    if fault.rng.random() {
        fault.detail += ", with a power loss";
        disk::cut_power(fault, &[victim])?;
    }
    fault.ctx.start(&[victim])?;
    Ok(true)
}
