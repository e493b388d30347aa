//! Kills a node at a given step of a snapshot, which it finds by the words that the node logs.

use std::time::Duration;

use anyhow::Result;
use rand::prelude::*;
use tokio::time::sleep;

use super::Turn;
use super::stage::within;
use crate::bed::Switch;
use crate::operation::NodeIndex;

const INSTALL_STEPS: [&str; 3] =
    ["staged a chunk of a snapshot", "installing a snapshot", "switched to the snapshot's state"];

/// Several times what the log keeps in these runs.
const LAG_REVISIONS: u64 = 200;
/// A leader keeps its log for a while after it has sent a snapshot, perhaps in the last round.
const PIN_OUTLASTED: Duration = Duration::from_millis(1500);
const PATIENCE: Duration = Duration::from_secs(8);

impl Turn<'_> {
    pub(super) async fn crash_building(&mut self) -> Result<bool> {
        let node = self.any();
        self.crash(node, "building a snapshot", None).await
    }

    pub(super) async fn crash_sending(&mut self) -> Result<bool> {
        self.leave_behind(self.follower()).await?;
        self.crash(self.leader(), "sent a chunk of a snapshot", Some(self.follower())).await
    }

    pub(super) async fn crash_installing(&mut self) -> Result<bool> {
        self.leave_behind(self.follower()).await?;
        let step = INSTALL_STEPS[self.rng.random_range(0..INSTALL_STEPS.len())];
        self.crash(self.follower(), step, Some(self.follower())).await
    }

    async fn leave_behind(&self, node: NodeIndex) -> Result<()> {
        self.stage.kill(&[node]).await?;
        sleep(PIN_OUTLASTED).await;
        let http = self.stage.http(self.leader());
        let revision = async || http.cluster().await.ok().and_then(|cluster| cluster["revision"].as_u64());
        let goal = revision().await.map(|revision| revision + LAG_REVISIONS);
        within(PATIENCE, async || revision().await >= goal).await;
        Ok(())
    }

    /// Half of the time the victim loses its power too.
    async fn crash(
        &mut self,
        victim: NodeIndex,
        words: &'static str,
        laggard: Option<NodeIndex>,
    ) -> Result<bool> {
        let switch = self.stage.bed.lab()?.throw(victim, Switch::DieAtWords(words))?;
        self.stage.start(laggard.as_slice())?;
        within(PATIENCE, async || switch.was_used()).await;
        self.detail = format!("{victim} at \"{words}\"");
        if !switch.reset()? {
            return Ok(false);
        }
        self.stage.await_exits(&[victim]).await?;
        if self.rng.random() {
            self.detail += ", with its power";
            self.cut_power(&[victim])?;
        }
        self.stage.start(&[victim])?;
        Ok(true)
    }
}
