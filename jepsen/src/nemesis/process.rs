//! Kills, pauses and restarts, and what a process is told of time and names.

use std::time::Duration;

use anyhow::Result;
use harness::Signal;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;

use super::context::poll_until;
use super::{ActiveFault, names};
use crate::env::Switch;
use crate::history::Checker;
use crate::operation::NodeIndex;

const HOUR_SECONDS: u32 = 3600;
const DETECTION_TIMEOUT: Duration = Duration::from_secs(5);

impl ActiveFault<'_> {
    /// Those that complete a majority come back first, and must get writes going by themselves.
    pub(super) async fn kill(&mut self, mut victims: Vec<NodeIndex>) -> Result<bool> {
        self.detail = names(&victims);
        self.ctx.kill(&victims).await?;
        victims.shuffle(&mut self.rng);
        let (first, rest) =
            victims.split_at(self.majority().saturating_sub(self.nodes.len() - victims.len()));
        if !first.is_empty() {
            self.hold(0.0, 3.0).await;
            self.ctx.start(first)?;
        }
        self.expect_writes().await;
        self.hold(0.0, 1.5).await;
        self.ctx.start(rest)?;
        Ok(true)
    }

    pub(super) async fn kill_majority(&mut self) -> Result<bool> {
        let victims = self.pick(self.majority());
        self.kill(victims).await
    }

    pub(super) async fn pause(&mut self, node: NodeIndex) -> Result<bool> {
        self.detail = node.to_string();
        self.ctx.env.signal(node, Signal::STOP)?;
        self.expect_writes().await;
        self.hold(0.5, 5.0).await;
        self.ctx.env.signal(node, Signal::CONT)?;
        Ok(true)
    }

    pub(super) async fn rolling_restart(&mut self) -> Result<bool> {
        let order = self.pick(self.nodes.len());
        self.detail = names(&order);
        for node in order {
            self.ctx.stop(node).await?;
            self.ctx.start(&[node])?;
            self.ctx.await_ready(node).await?;
        }
        Ok(true)
    }

    /// Each clock is an hour ahead of the next, and jumps back at the end.
    pub(super) async fn clock_skew(&mut self) -> Result<bool> {
        let (netns, order) = (self.ctx.env.netns()?, self.pick(self.nodes.len()));
        self.detail = format!("increasing offsets on {}", names(&order));
        let skew = |(hours, node)| netns.set_switch(node, Switch::ClockAheadSeconds(hours * HOUR_SECONDS));
        let switches: Vec<_> = (0..).zip(order).map(skew).try_collect()?;
        self.expect_writes().await;
        self.hold(2.0, 4.0).await;
        switches.into_iter().try_fold(true, |all_used, switch| Ok(switch.reset()? && all_used))
    }

    /// The leader's clock is further ahead than history is kept. The others must name it.
    pub(super) async fn wrong_clock(&mut self) -> Result<bool> {
        let (leader, http) = (self.leader(), self.ctx.http(self.follower()));
        self.detail = format!("40 days ahead on {leader}");
        let switch =
            self.ctx.env.netns()?.set_switch(leader, Switch::ClockAheadSeconds(40 * 24 * HOUR_SECONDS))?;
        let is_named = async || {
            let status: Value = serde_json::from_str(&http.get("/api/v1/cluster/members").await?.ok()?)?;
            let is_skewed = |node: &NodeIndex| status["members"][node.0]["state"] == "clock-skew";
            anyhow::Ok(self.nodes.iter().all(|node| is_skewed(node) == (*node == leader)))
        };
        let named = poll_until(DETECTION_TIMEOUT, async || is_named().await.unwrap_or(false)).await;
        self.require(Checker::Recovery, named, format_args!("the status did not name {leader} alone"));
        self.expect_writes().await;
        self.hold(1.0, 2.0).await;
        switch.reset()
    }

    /// A node restarts while no host name resolves.
    pub(super) async fn dns_outage(&mut self) -> Result<bool> {
        let (netns, node) = (self.ctx.env.netns()?, self.pick_one());
        self.detail = node.to_string();
        netns.resolve_names(false)?;
        self.ctx.kill(&[node]).await?;
        self.ctx.start(&[node])?;
        self.hold(2.0, 4.0).await;
        let is_unready = self.ctx.http(node).get("/readyz").await?.status == 503;
        netns.resolve_names(true)?;
        Ok(is_unready)
    }
}
