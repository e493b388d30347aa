//! What applications see when their node is left alone.

use std::time::Duration;

use anyhow::{Result, bail};
use harness::{SdkProcess, eventually};
use tokio::time::{Instant, timeout};

use super::ActiveFault;
use super::context::poll_until;
use crate::check::{listeners, seconds};
use crate::env::{self, Firewall};
use crate::history::Checker;
use crate::operation::{Answer, Call, ClientId, Key, NodeIndex, Value};
use crate::plan::Mode;

const QUORUM_LOSS_TIMEOUT: Duration = Duration::from_secs(10);
const NEVER_WRITTEN: Key = Key::Unique(u64::MAX);
const SDK_CONFIG: &str = "sdk";

impl ActiveFault<'_> {
    /// All but one node die, and then that one restarts.
    pub(super) async fn lone_survivor(&mut self) -> Result<bool> {
        let survivor = self.pick_one();
        self.detail = survivor.to_string();
        let others = self.all_but(&[survivor]);
        self.ctx.kill(&others).await?;
        self.check_survivor(survivor).await;
        self.ctx.kill(&[survivor]).await?;
        self.ctx.start(&[survivor])?;
        eventually("the survivor", async || self.ctx.http(survivor).get("/healthz").await).await?;
        self.check_survivor(survivor).await;
        self.ctx.start(&others)?;
        Ok(true)
    }

    async fn check_survivor(&self, survivor: NodeIndex) {
        let (mut client, http) = (self.ctx.client(survivor), self.ctx.http(survivor));
        // While it still hopes for a quorum, it must answer a write in time, and never with "done".
        let mut over_grpc = self.ctx.target.grpc(ClientId::Nemesis, survivor);
        for (_, answer) in <[_; 2]>::from(tokio::join!(client.publish_unique(), over_grpc.publish_unique())) {
            let answered = matches!(&answer, Answer::Refused(_))
                || matches!(&answer, Answer::Unknown(cause) if cause.contains("majority"));
            self.require(Checker::HonestOutcome, answered, format_args!("{survivor} wrote: {answer}"));
        }
        let lost_quorum = poll_until(QUORUM_LOSS_TIMEOUT, async || {
            let answer = client.call(NEVER_WRITTEN, Call::Read).await;
            self.require(
                Checker::NoFalseAbsence,
                answer.is_failure(),
                format_args!("{survivor} said: {answer}"),
            );
            http.get("/readyz").await.is_ok_and(|reply| reply.body.contains("not in touch with a majority"))
        });
        self.require(
            Checker::Recovery,
            lost_quorum.await,
            format_args!("{survivor} did not report the loss of its quorum"),
        );

        for value in (0..Value::LARGE_VALUES).map(Value) {
            let answer = client.call(Key::Unique(value.0), Call::Read).await;
            let as_promised = match self.nemesis.mode {
                Mode::Strict => matches!(answer, Answer::Refused(_)),
                Mode::Degrade => answer == Answer::Stale(value),
            };
            self.require(Checker::Fresh, as_promised, format_args!("{survivor} read: {answer}"));
        }
        // After 3 s the client gives up, and the answer is unknown.
        let (_, answer) = client.publish_unique().await;
        let refused = matches!(&answer, Answer::Refused(cause) if cause.contains("majority"));
        self.require(Checker::HonestOutcome, refused, format_args!("{survivor} wrote: {answer}"));
    }

    /// The official Python SDK has all addresses, and the node that it chose is cut from its peers.
    pub(super) async fn sdk_cut_off(&mut self) -> Result<bool> {
        let mut sdk = SdkProcess::python(&self.ctx.target.addresses).await?;
        sdk.listen(SDK_CONFIG).await?;
        // Until a config first changes, the SDK also polls for it.
        self.publish_and_await(&mut sdk, self.leader(), "before").await?;

        let node = self.node_of(&sdk)?;
        self.detail = node.to_string();
        let firewall = Firewall::install(self.ctx.env, &self.isolating(&[node]))?;
        let (cut, other) = (Instant::now(), self.all_but(&[node])[0]);
        let heard = matches!(
            timeout(listeners::DELAY_MAX, self.publish_and_await(&mut sdk, other, "after")).await,
            Ok(Ok(()))
        );
        let outcome = if heard { "heard of a change" } else { "had not heard of a change" };
        let text =
            format!("the Python SDK {outcome} {} after {node} was partitioned", seconds(cut.elapsed()));
        self.ctx.target.recorder.observe(Checker::ListenersConverge, heard, text);

        let dropped = firewall.remove()?;
        eventually("a removal", async || self.ctx.http(other).remove(SDK_CONFIG).await).await?;
        Ok(dropped > 0)
    }

    async fn publish_and_await(&self, sdk: &mut SdkProcess, through: NodeIndex, content: &str) -> Result<()> {
        eventually("a publish", async || self.ctx.http(through).write(SDK_CONFIG, content).await).await?;
        while sdk.next_heard().await? != content {}
        Ok(())
    }

    fn node_of(&self, sdk: &SdkProcess) -> Result<NodeIndex> {
        let owner = format!("pid={},", sdk.pid()?);
        for &node in &self.nodes {
            let ip = self.ctx.target.addresses[node.0].ip().to_string();
            if env::run("ss", &["--tcp", "--processes", "state", "established", "dst", &ip])?.contains(&owner)
            {
                return Ok(node);
            }
        }
        bail!("the SDK is connected to no node")
    }
}
