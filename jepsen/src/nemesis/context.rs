//! What every fault works with: control of the nodes, clients for them, and the liveness checks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::{Http, Signal, eventually};
use promises::check::{listeners, recovery};
use promises::history::{Checker, Expectation};
use promises::operation::{Answer, ClientId, NodeIndex};
use tokio::time::{Instant, sleep};

use crate::env::{Environment, NetnsEnv};
use crate::workload::{Client, Target};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct FaultContext<'a> {
    pub env: &'a dyn Environment,
    /// This is the same environment, or `None` on Compose, which cannot alter disks, clocks or DNS.
    pub netns: Option<&'a NetnsEnv>,
    pub target: Arc<Target>,
}

/// Returns whether `reached` becomes true within `limit`.
pub async fn poll_until(limit: Duration, mut reached: impl AsyncFnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !reached().await {
        if Instant::now() > deadline {
            return false;
        }
        sleep(POLL_INTERVAL).await;
    }
    true
}

impl<'a> FaultContext<'a> {
    pub fn netns(&self) -> Result<&'a NetnsEnv> {
        self.netns.context("this fault cannot run against the Compose cluster")
    }

    pub fn http(&self, node: NodeIndex) -> Http {
        Http::new(self.target.addresses[node.0])
    }

    /// The client's calls are recorded in the history.
    pub fn client(&self, node: NodeIndex) -> Client {
        Client::http(&self.target, ClientId::Nemesis, node)
    }

    /// Sends SIGKILL to all of `nodes` before it waits for any to exit.
    pub async fn kill(&self, nodes: &[NodeIndex]) -> Result<()> {
        for &node in nodes {
            self.env.signal(node, Signal::KILL)?;
        }
        self.await_exits(nodes).await
    }

    /// Sends SIGTERM, and waits for the node to exit.
    pub async fn stop(&self, node: NodeIndex) -> Result<()> {
        self.env.signal(node, Signal::TERM)?;
        self.await_exits(&[node]).await
    }

    pub async fn await_exits(&self, nodes: &[NodeIndex]) -> Result<()> {
        eventually("nodes to exit", async || {
            nodes.iter().try_for_each(|&node| {
                ensure!(!self.env.is_running(node)?, "{node} is running");
                Ok(())
            })
        })
        .await
    }

    pub async fn ends_within(&self, limit: Duration, node: NodeIndex) -> bool {
        poll_until(limit, async || matches!(self.env.is_running(node), Ok(false))).await
    }

    pub fn running(&self, nodes: &[NodeIndex]) -> Vec<NodeIndex> {
        nodes.iter().copied().filter(|&node| matches!(self.env.is_running(node), Ok(true))).collect()
    }

    pub fn start(&self, nodes: &[NodeIndex]) -> Result<()> {
        nodes.iter().try_for_each(|&node| self.env.start(node))
    }

    pub fn start_if_down(&self, node: NodeIndex) -> Result<()> {
        if self.env.is_running(node)? { Ok(()) } else { self.env.start(node) }
    }

    pub async fn await_ready(&self, node: NodeIndex) -> Result<()> {
        let http = self.http(node);
        eventually(&format!("{node} to be ready"), async || http.get("/readyz").await?.ok().map(drop)).await
    }

    pub fn last_log_line(&self, node: NodeIndex) -> Result<String> {
        Ok(self.env.log(node)?.lines().last().unwrap_or_default().into())
    }

    /// Records that writes must resume. It waits past the limit, so that `recovery` can report the delay.
    pub async fn expect_writes(&self, phase: &str) {
        let (recorder, at) = (&self.target.recorder, self.target.recorder.now());
        recorder.history().expected_writes.push(Expectation { at, phase: phase.into() });
        poll_until(4 * recovery::GAP_MAX, async || recorder.history().last_write_called >= at).await;
    }

    /// One writable node satisfies `recovery`, which would hide another node that never recovers.
    pub async fn expect_writes_on_each_node(&self, phase: &str) {
        for node in self.env.nodes() {
            let mut client = self.client(node);
            let writes = async || client.publish_unique().await.1 == Answer::Done;
            if !poll_until(2 * recovery::GAP_MAX, writes).await {
                let text = format!("{node} accepted no write {phase}");
                self.target.recorder.observe(Checker::Recovery, false, text);
            }
        }
    }

    /// Records that the listeners must catch up, and waits until they have or their time is up.
    pub async fn expect_deliveries(&self, phase: &str) {
        let (recorder, at) = (&self.target.recorder, self.target.recorder.now());
        recorder.history().expected_deliveries.push(Expectation { at, phase: phase.into() });
        let listeners = self.target.addresses.len();
        poll_until(listeners::DELAY_MAX, async || {
            listeners::all_caught_up(&recorder.history(), listeners, at)
        })
        .await;
    }
}
