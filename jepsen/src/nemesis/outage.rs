//! Checks what applications see when their node has lost its quorum.

use std::time::Duration;

use anyhow::{Result, bail};
use harness::{SdkProcess, eventually};
use promises::check::{listeners, seconds};
use promises::history::Checker;
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex, Value};
use tokio::time::{Instant, timeout};

use super::active_fault::ActiveFault;
use super::context::poll_until;
use super::network;
use crate::env::{self, Firewall};
use crate::plan::Mode;
use crate::workload::Client;

const QUORUM_LOSS_TIMEOUT: Duration = Duration::from_secs(10);
const NEVER_WRITTEN: Key = Key::Unique(u64::MAX);
const SDK_CONFIG: &str = "sdk";

/// All but one node die, and then that one restarts.
pub async fn lone_survivor(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let survivor = fault.pick_one();
    fault.detail = survivor.to_string();
    let others = fault.all_but(&[survivor]);
    fault.ctx.kill(&others).await?;
    check_survivor(fault, survivor).await;
    fault.ctx.kill(&[survivor]).await?;
    fault.ctx.start(&[survivor])?;
    eventually("the survivor", async || fault.ctx.http(survivor).get("/healthz").await).await?;
    check_survivor(fault, survivor).await;
    fault.ctx.start(&others)?;
    Ok(true)
}

async fn check_survivor(fault: &ActiveFault<'_>, survivor: NodeIndex) {
    let (mut client, http) = (fault.ctx.client(survivor), fault.ctx.http(survivor));
    // Before the node detects the loss of its quorum, a write must fail or end as unknown in time.
    let mut over_grpc = Client::grpc(&fault.ctx.target, ClientId::Nemesis, survivor);
    for (_, answer) in <[_; 2]>::from(tokio::join!(client.publish_unique(), over_grpc.publish_unique())) {
        let answered = matches!(&answer, Answer::Refused(_))
            || matches!(&answer, Answer::Unknown(cause) if cause.contains("majority"));
        fault.require(Checker::HonestOutcome, answered, format_args!("{survivor} wrote: {answer}"));
    }
    let lost_quorum = poll_until(QUORUM_LOSS_TIMEOUT, async || {
        let answer = client.call(NEVER_WRITTEN, Call::Read).await;
        let problem = format_args!("{survivor} said: {answer}");
        fault.require(Checker::NoFalseAbsence, answer.is_failure(), problem);
        http.get("/readyz").await.is_ok_and(|reply| reply.body.contains("not in touch with a majority"))
    });
    let problem = format_args!("{survivor} did not report the loss of its quorum");
    fault.require(Checker::Recovery, lost_quorum.await, problem);

    for value in (0..Value::LARGE_VALUES).map(Value) {
        let answer = client.call(Key::Unique(value.0), Call::Read).await;
        let as_promised = match fault.mode {
            Mode::Strict => matches!(answer, Answer::Refused(_)),
            Mode::Degrade => answer == Answer::Stale(value),
        };
        fault.require(Checker::Fresh, as_promised, format_args!("{survivor} read: {answer}"));
    }
    // The refusal must come within the client's 3 s timeout, or the answer would be unknown.
    let (_, answer) = client.publish_unique().await;
    let refused = matches!(&answer, Answer::Refused(cause) if cause.contains("majority"));
    fault.require(Checker::HonestOutcome, refused, format_args!("{survivor} wrote: {answer}"));
}

/// Gives the official Python SDK all addresses, and partitions the node that it connects to.
pub async fn sdk_cut_off(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let mut sdk = SdkProcess::python(&fault.ctx.target.addresses).await?;
    sdk.listen(SDK_CONFIG).await?;
    // The SDK also polls a config until its first change, which would hide a missing push.
    deliver(fault, &mut sdk, fault.leader(), "before").await?;

    let node = node_of(fault, &sdk)?;
    fault.detail = node.to_string();
    let firewall = Firewall::install(fault.ctx.env, &network::isolating(fault, &[node]))?;
    let (cut, other) = (Instant::now(), fault.all_but(&[node])[0]);
    let delivery = timeout(listeners::DELAY_MAX, deliver(fault, &mut sdk, other, "after"));
    let heard = matches!(delivery.await, Ok(Ok(())));
    let outcome = if heard { "heard of a change" } else { "had not heard of a change" };
    let text = format!("the Python SDK {outcome} {} after {node} was partitioned", seconds(cut.elapsed()));
    fault.ctx.target.recorder.observe(Checker::ListenersConverge, heard, text);

    let dropped = firewall.remove()?;
    eventually("a removal", async || fault.ctx.http(other).remove(SDK_CONFIG).await).await?;
    Ok(dropped > 0)
}

async fn deliver(
    fault: &ActiveFault<'_>,
    sdk: &mut SdkProcess,
    through: NodeIndex,
    content: &str,
) -> Result<()> {
    eventually("a publish", async || fault.ctx.http(through).write(SDK_CONFIG, content).await).await?;
    while sdk.next_content().await? != content {}
    Ok(())
}

fn node_of(fault: &ActiveFault<'_>, sdk: &SdkProcess) -> Result<NodeIndex> {
    let owner = format!("pid={},", sdk.pid()?);
    for &node in &fault.nodes {
        let ip = fault.ctx.target.addresses[node.0].ip().to_string();
        if env::run("ss", &["--tcp", "--processes", "state", "established", "dst", &ip])?.contains(&owner) {
            return Ok(node);
        }
    }
    bail!("the SDK is connected to no node")
}
