//! Disks that lose power, slow down, fill up and fail.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use harness::eventually;
use itertools::Itertools;
use rand::prelude::*;
use rustix::io::Errno;

use super::context::poll_until;
use super::{ActiveFault, names};
use crate::env::Switch;
use crate::history::Checker;
use crate::operation::{Answer, Call, Key, NodeIndex, Value};

/// Just below the reserve that a node keeps by default.
const LOW_BYTES: u64 = 240 << 20;
const DETECTION_TIMEOUT: Duration = Duration::from_secs(5);

impl ActiveFault<'_> {
    pub(super) async fn power_loss(&mut self) -> Result<bool> {
        let netns = self.ctx.env.netns()?;
        // Slow syncs leave more unsynced, and more time in which to acknowledge it by mistake.
        let slow = Switch::SyncDelayMs(self.rng.random_range(20..=200));
        let switches: Vec<_> = self.nodes.iter().map(|&node| netns.set_switch(node, slow)).try_collect()?;
        self.hold(0.2, 1.0).await;
        self.ctx.kill(&self.nodes).await?;
        let discarded = self.cut_power(&self.nodes)?;
        switches.into_iter().try_for_each(|switch| switch.reset().map(drop))?;
        self.detail = "all nodes".into();
        self.ctx.start(&self.nodes)?;
        Ok(discarded)
    }

    pub(super) async fn slow_disk(&mut self) -> Result<bool> {
        let (node, delay) = (self.pick_one(), self.rng.random_range(50..=500));
        self.detail = format!("{delay} ms a sync on {node}");
        let switch = self.ctx.env.netns()?.set_switch(node, Switch::SyncDelayMs(delay))?;
        self.expect_writes().await;
        self.hold(2.0, 4.0).await;
        switch.reset()
    }

    /// Below its reserve a node refuses writes and goes on reading. The others go on writing.
    pub(super) async fn low_disk(&mut self) -> Result<bool> {
        let (netns, victims) = (self.ctx.env.netns()?, self.pick_one_or_all());
        self.detail = names(&victims);
        victims.iter().try_for_each(|&node| netns.volume(node).fill_leaving(LOW_BYTES))?;
        for &node in &victims {
            let mut client = self.ctx.client(node);
            let refuses = poll_until(
                DETECTION_TIMEOUT,
                async || matches!(client.publish_unique().await.1, Answer::Refused(cause) if cause.contains("disk space")),
            );
            self.require(Checker::HonestOutcome, refuses.await, format_args!("{node} did not refuse writes"));
            let answer = client.call(Key::Unique(0), Call::Read).await;
            self.require(
                Checker::Recovery,
                answer == Answer::Found(Value(0)),
                format_args!("{node} read: {answer}"),
            );
        }
        if victims.len() < self.majority() {
            self.hold(0.5, 0.5).await;
            self.expect_writes().await;
        }
        self.hold(0.5, 2.0).await;
        victims.iter().try_for_each(|&node| netns.volume(node).remove_filler())?;
        Ok(true)
    }

    /// All at once, so that a write may fail before the node has seen it coming. It may then stop.
    pub(super) async fn full_disk(&mut self) -> Result<bool> {
        let (netns, victims) = (self.ctx.env.netns()?, self.pick_one_or_all());
        self.detail = names(&victims);
        victims.iter().try_for_each(|&node| netns.volume(node).fill_leaving(0))?;
        let full =
            victims.iter().all(|&node| netns.volume(node).free_bytes().is_ok_and(|bytes| bytes < 1 << 20));
        self.hold(1.0, 2.0).await;
        if self.alone && self.ctx.running(&self.nodes) == self.nodes {
            let reads = poll_until(DETECTION_TIMEOUT, async || self.some_node_reads().await);
            self.require(Checker::Recovery, reads.await, "no node served reads");
        }

        // RocksDB sets space aside for its log. It is a start that runs into the full disk for sure.
        self.ctx.kill(&self.ctx.running(&victims[..1])).await?;
        self.ctx.start(&victims[..1])?;
        self.hold(0.5, 1.5).await;
        victims.iter().try_for_each(|&node| netns.volume(node).remove_filler())?;

        // A flush that has failed stops a node only at its next write.
        for &node in &victims {
            let mut client = self.ctx.client(node);
            eventually(&format!("{node} to write"), async || {
                victims.iter().try_for_each(|&node| self.ctx.start_if_down(node))?;
                let (_, answer) = client.publish_unique().await;
                ensure!(
                    answer == Answer::Done,
                    "{answer}; its last log line: {}",
                    self.ctx.last_log_line(node)?
                );
                Ok(())
            })
            .await?;
        }
        Ok(full)
    }

    async fn some_node_reads(&self) -> bool {
        let read = async |node| self.ctx.client(node).call(Key::Unique(0), Call::Read).await;
        join_all(self.nodes.iter().copied().map(read)).await.contains(&Answer::Found(Value(0)))
    }

    /// One sync fails and the next would succeed, but the data is gone. So the node has to stop.
    pub(super) async fn failing_sync(&mut self) -> Result<bool> {
        let (netns, victims) = (self.ctx.env.netns()?, self.pick_one_or_all());
        let errno = if self.rng.random() { Errno::IO } else { Errno::NOSPC };
        self.detail = format!("{}: {errno}", names(&victims));
        let switches: Vec<_> =
            victims.iter().map(|&node| netns.set_switch(node, Switch::FailOneSync(errno))).try_collect()?;
        poll_until(DETECTION_TIMEOUT, async || switches.iter().all(|switch| switch.was_used())).await;

        let mut fired = false;
        for (&node, switch) in victims.iter().zip(switches) {
            if switch.reset()? {
                fired = true;
                let stopped = self.ctx.ends_within(DETECTION_TIMEOUT, node).await;
                self.require(Checker::Durable, stopped, format_args!("{node} kept running"));
            }
        }
        self.ctx.kill(&self.ctx.running(&victims)).await?;
        self.cut_power(&victims)?;
        self.ctx.start(&victims)?;
        Ok(fired)
    }

    /// Returns whether each disk has really lost what was not synced.
    pub(super) fn cut_power(&self, nodes: &[NodeIndex]) -> Result<bool> {
        let netns = self.ctx.env.netns()?;
        nodes.iter().try_fold(true, |all, &node| Ok(netns.volume(node).cut_power()? && all))
    }
}
