//! Faults that kill, pause and restart processes, shift their clocks and break DNS.

use std::time::Duration;

use anyhow::Result;
use harness::Signal;
use itertools::Itertools;
use promises::history::Checker;
use promises::operation::NodeIndex;
use rand::prelude::*;
use serde_json::Value;

use super::active_fault::{ActiveFault, names};
use super::context::poll_until;
use crate::env::Switch;

const HOUR_SECONDS: u32 = 3600;
const DETECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// Just enough victims for a majority restart first, and writes must resume without the rest.
pub async fn kill(fault: &mut ActiveFault<'_>, mut victims: Vec<NodeIndex>) -> Result<bool> {
    fault.detail = names(&victims);
    fault.ctx.kill(&victims).await?;
    victims.shuffle(&mut fault.rng);
    let (first, rest) = victims.split_at(fault.majority().saturating_sub(fault.nodes.len() - victims.len()));
    if !first.is_empty() {
        fault.hold(0.0, 3.0).await;
        fault.ctx.start(first)?;
    }
    fault.expect_writes().await;
    fault.hold(0.0, 1.5).await;
    fault.ctx.start(rest)?;
    Ok(true)
}

pub async fn kill_majority(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let victims = fault.pick(fault.majority());
    kill(fault, victims).await
}

pub async fn pause(fault: &mut ActiveFault<'_>, node: NodeIndex) -> Result<bool> {
    fault.detail = node.to_string();
    fault.ctx.env.signal(node, Signal::STOP)?;
    fault.expect_writes().await;
    fault.hold(0.5, 5.0).await;
    fault.ctx.env.signal(node, Signal::CONT)?;
    Ok(true)
}

pub async fn rolling_restart(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let order = fault.pick(fault.nodes.len());
    fault.detail = names(&order);
    for node in order {
        fault.ctx.stop(node).await?;
        fault.ctx.start(&[node])?;
        fault.ctx.await_ready(node).await?;
    }
    Ok(true)
}

/// Each clock is an hour ahead of the next, and jumps back at the end.
pub async fn clock_skew(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (netns, order) = (fault.ctx.netns()?, fault.pick(fault.nodes.len()));
    fault.detail = format!("increasing offsets on {}", names(&order));
    let skew = |(hours, node)| netns.set_switch(node, Switch::ClockAheadSeconds(hours * HOUR_SECONDS));
    let switches: Vec<_> = (0..).zip(order).map(skew).try_collect()?;
    fault.expect_writes().await;
    fault.hold(2.0, 4.0).await;
    switches.into_iter().try_fold(true, |all_used, switch| Ok(switch.reset()? && all_used))
}

/// The leader's clock jumps further than the history retention. The status must report that node.
pub async fn wrong_clock(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (leader, http) = (fault.leader(), fault.ctx.http(fault.follower()));
    fault.detail = format!("40 days ahead on {leader}");
    let switch = fault.ctx.netns()?.set_switch(leader, Switch::ClockAheadSeconds(40 * 24 * HOUR_SECONDS))?;
    let is_named = async || {
        let status: Value = serde_json::from_str(&http.get("/api/v1/cluster/members").await?.ok()?)?;
        let is_skewed = |node: &NodeIndex| status["members"][node.0]["state"] == "clock-skew";
        anyhow::Ok(fault.nodes.iter().all(|node| is_skewed(node) == (*node == leader)))
    };
    let named = poll_until(DETECTION_TIMEOUT, async || is_named().await.unwrap_or(false)).await;
    fault.require(Checker::Recovery, named, format_args!("the status did not name {leader} alone"));
    fault.expect_writes().await;
    fault.hold(1.0, 2.0).await;
    switch.reset()
}

/// A node restarts while no host name resolves.
pub async fn dns_outage(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (netns, node) = (fault.ctx.netns()?, fault.pick_one());
    fault.detail = node.to_string();
    netns.resolve_names(false)?;
    fault.ctx.kill(&[node]).await?;
    fault.ctx.start(&[node])?;
    fault.hold(2.0, 4.0).await;
    let is_unready = fault.ctx.http(node).get("/readyz").await?.status == 503;
    netns.resolve_names(true)?;
    Ok(is_unready)
}
