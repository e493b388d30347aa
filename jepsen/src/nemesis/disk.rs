//! Disks that lose power, slow down, fill up and fail.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use harness::eventually;
use itertools::Itertools;
use promises::history::Checker;
use promises::operation::{Answer, Call, Key, NodeIndex, Value};
use rand::prelude::*;
use rustix::io::Errno;

use super::active_fault::{ActiveFault, names};
use super::context::poll_until;
use crate::env::Switch;

/// This is just below the free space that a node reserves by default.
const LOW_BYTES: u64 = 240 << 20;
const DETECTION_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn power_loss(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let netns = fault.ctx.netns()?;
    // Slow syncs widen the window in which a node could wrongly acknowledge unsynced data.
    let slow = Switch::SyncDelayMs(fault.rng.random_range(20..=200));
    let switches: Vec<_> = fault.nodes.iter().map(|&node| netns.set_switch(node, slow)).try_collect()?;
    fault.hold(0.2, 1.0).await;
    fault.ctx.kill(&fault.nodes).await?;
    let discarded = cut_power(fault, &fault.nodes)?;
    switches.into_iter().try_for_each(|switch| switch.reset().map(drop))?;
    fault.detail = "all nodes".into();
    fault.ctx.start(&fault.nodes)?;
    Ok(discarded)
}

pub async fn slow_disk(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (node, delay) = (fault.pick_one(), fault.rng.random_range(50..=500));
    fault.detail = format!("{delay} ms a sync on {node}");
    let switch = fault.ctx.netns()?.set_switch(node, Switch::SyncDelayMs(delay))?;
    fault.expect_writes().await;
    fault.hold(2.0, 4.0).await;
    switch.reset()
}

/// A node below its reserve must refuse writes but serve reads. The others must accept writes.
pub async fn low_disk(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (netns, victims) = (fault.ctx.netns()?, fault.pick_one_or_all());
    fault.detail = names(&victims);
    victims.iter().try_for_each(|&node| netns.volume(node).fill_leaving(LOW_BYTES))?;
    for &node in &victims {
        let mut client = fault.ctx.client(node);
        let refuses = poll_until(
            DETECTION_TIMEOUT,
            async || matches!(client.publish_unique().await.1, Answer::Refused(cause) if cause.contains("disk space")),
        );
        fault.require(Checker::HonestOutcome, refuses.await, format_args!("{node} did not refuse writes"));
        let answer = client.call(Key::Unique(0), Call::Read).await;
        let problem = format_args!("{node} read: {answer}");
        fault.require(Checker::Recovery, answer == Answer::Found(Value(0)), problem);
    }
    if victims.len() < fault.majority() {
        fault.hold(0.5, 0.5).await;
        fault.expect_writes().await;
    }
    fault.hold(0.5, 2.0).await;
    victims.iter().try_for_each(|&node| netns.volume(node).remove_filler())?;
    Ok(true)
}

/// The disk fills at once, so a write may fail before the node detects it. The node may then stop.
pub async fn full_disk(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (netns, victims) = (fault.ctx.netns()?, fault.pick_one_or_all());
    fault.detail = names(&victims);
    victims.iter().try_for_each(|&node| netns.volume(node).fill_leaving(0))?;
    let full = victims.iter().all(|&node| netns.volume(node).free_bytes().is_ok_and(|bytes| bytes < 1 << 20));
    fault.hold(1.0, 2.0).await;
    if fault.alone && fault.ctx.running(&fault.nodes) == fault.nodes {
        let reads = poll_until(DETECTION_TIMEOUT, async || some_node_reads(fault).await);
        fault.require(Checker::Recovery, reads.await, "no node served reads");
    }

    // The log has space set aside, so only a restart is certain to hit the full disk.
    fault.ctx.kill(&fault.ctx.running(&victims[..1])).await?;
    fault.ctx.start(&victims[..1])?;
    fault.hold(0.5, 1.5).await;
    victims.iter().try_for_each(|&node| netns.volume(node).remove_filler())?;

    // A failed flush stops a node only at its next write, so each node is made to write.
    for &node in &victims {
        let mut client = fault.ctx.client(node);
        eventually(&format!("{node} to write"), async || {
            victims.iter().try_for_each(|&node| fault.ctx.start_if_down(node))?;
            let (_, answer) = client.publish_unique().await;
            ensure!(
                answer == Answer::Done,
                "{answer}; its last log line: {}",
                fault.ctx.last_log_line(node)?
            );
            Ok(())
        })
        .await?;
    }
    Ok(full)
}

async fn some_node_reads(fault: &ActiveFault<'_>) -> bool {
    let read = async |node| fault.ctx.client(node).call(Key::Unique(0), Call::Read).await;
    join_all(fault.nodes.iter().copied().map(read)).await.contains(&Answer::Found(Value(0)))
}

/// One sync fails. The next would succeed although the data is lost, so the node must stop.
pub async fn failing_sync(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (netns, victims) = (fault.ctx.netns()?, fault.pick_one_or_all());
    let errno = if fault.rng.random() { Errno::IO } else { Errno::NOSPC };
    fault.detail = format!("{}: {errno}", names(&victims));
    let switches: Vec<_> =
        victims.iter().map(|&node| netns.set_switch(node, Switch::FailOneSync(errno))).try_collect()?;
    poll_until(DETECTION_TIMEOUT, async || switches.iter().all(|switch| switch.was_used())).await;

    let mut fired = false;
    for (&node, switch) in victims.iter().zip(switches) {
        if switch.reset()? {
            fired = true;
            let stopped = fault.ctx.ends_within(DETECTION_TIMEOUT, node).await;
            fault.require(Checker::Durable, stopped, format_args!("{node} kept running"));
        }
    }
    fault.ctx.kill(&fault.ctx.running(&victims)).await?;
    cut_power(fault, &victims)?;
    fault.ctx.start(&victims)?;
    Ok(fired)
}

/// Returns whether each disk has really lost what was not synced.
pub fn cut_power(fault: &ActiveFault<'_>, nodes: &[NodeIndex]) -> Result<bool> {
    let netns = fault.ctx.netns()?;
    nodes.iter().try_fold(true, |all, &node| Ok(netns.volume(node).cut_power()? && all))
}
