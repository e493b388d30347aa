//! Kills or stops a node at a given step of a snapshot, which it finds by the words that the node logs.

use std::time::Duration;

use anyhow::Result;
use harness::eventually;
use rand::prelude::*;
use tokio::time::sleep;

use super::ActiveFault;
use super::context::poll_until;
use crate::env::{Firewall, Switch};
use crate::history::Checker;
use crate::operation::NodeIndex;

const INSTALL_STEPS: [&str; 3] =
    ["staged a chunk of a snapshot", "installing a snapshot", "switched to the snapshot's state"];

/// Several times what the log keeps in these runs.
const LAG_REVISIONS: u64 = 200;
/// A leader keeps its log for a while after it has sent a snapshot, perhaps in the last round.
const LOG_PIN_EXPIRY: Duration = Duration::from_millis(1500);
const STEP_TIMEOUT: Duration = Duration::from_secs(8);

impl ActiveFault<'_> {
    pub(super) async fn crash_building(&mut self) -> Result<bool> {
        let node = self.pick_one();
        self.crash(node, "building a snapshot", None).await
    }

    pub(super) async fn crash_sending(&mut self) -> Result<bool> {
        self.make_lag(self.follower()).await?;
        self.crash(self.leader(), "sent a chunk of a snapshot", Some(self.follower())).await
    }

    pub(super) async fn crash_installing(&mut self) -> Result<bool> {
        self.make_lag(self.follower()).await?;
        let step = INSTALL_STEPS[self.rng.random_range(0..INSTALL_STEPS.len())];
        self.crash(self.follower(), step, Some(self.follower())).await
    }

    /// SIGTERM at each step in turn, on a slow disk. The node must come back with its old state or the new.
    pub(super) async fn stop_installing(&mut self) -> Result<bool> {
        let (netns, node, mut stops) = (self.ctx.env.netns()?, self.follower(), 0);
        let http = self.ctx.http(node);
        let revision =
            async || eventually("a revision", async || Ok(http.cluster().await?["revision"].as_u64())).await;
        for words in INSTALL_STEPS {
            let before = revision().await?;
            self.make_lag(node).await?;
            let switch = netns.set_switch(node, Switch::StopAtWords(words))?;
            self.ctx.start(&[node])?;
            let slow = netns.set_switch(node, Switch::SyncDelayMs(self.rng.random_range(20..=120)))?;
            poll_until(STEP_TIMEOUT, async || switch.was_used()).await;
            if !switch.reset()? {
                slow.reset()?;
                continue;
            }
            self.ctx.await_exits(&[node]).await?;
            slow.reset()?;
            stops += 1;
            // The leader would send the snapshot again, and so hide a loss.
            let firewall = Firewall::install(self.ctx.env, &self.isolating(&[node]))?;
            self.ctx.start(&[node])?;
            let after = revision().await?;
            firewall.remove()?;
            let loss = format_args!("{node} went from revision {before:?} to {after:?} at \"{words}\"");
            self.require(Checker::Durable, after >= before, loss);
        }
        self.detail = format!("{node} at {stops} steps");
        Ok(stops == INSTALL_STEPS.len())
    }

    async fn make_lag(&self, node: NodeIndex) -> Result<()> {
        self.ctx.kill(&[node]).await?;
        sleep(LOG_PIN_EXPIRY).await;
        let http = self.ctx.http(self.leader());
        let revision = async || http.cluster().await.ok().and_then(|cluster| cluster["revision"].as_u64());
        let goal = revision().await.map(|revision| revision + LAG_REVISIONS);
        poll_until(STEP_TIMEOUT, async || revision().await >= goal).await;
        Ok(())
    }

    /// Half of the time the victim loses its power too.
    async fn crash(
        &mut self,
        victim: NodeIndex,
        words: &'static str,
        lagging: Option<NodeIndex>,
    ) -> Result<bool> {
        let switch = self.ctx.env.netns()?.set_switch(victim, Switch::DieAtWords(words))?;
        self.ctx.start(lagging.as_slice())?;
        poll_until(STEP_TIMEOUT, async || switch.was_used()).await;
        self.detail = format!("{victim} at \"{words}\"");
        if !switch.reset()? {
            return Ok(false);
        }
        self.ctx.await_exits(&[victim]).await?;
        if self.rng.random() {
            self.detail += ", with a power loss";
            self.cut_power(&[victim])?;
        }
        self.ctx.start(&[victim])?;
        Ok(true)
    }
}
