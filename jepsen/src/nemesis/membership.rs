use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::eventually;
use itertools::Itertools;
use promises::operation::NodeIndex;
use serde_json::Value;

use super::context::FaultContext;

/// A slower probe does not prove that all nodes had a quorum at the same time.
const PROBE_SPAN_MAX: Duration = Duration::from_millis(500);

/// The leader and members that all nodes of a healthy cluster agree on.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership {
    pub leader: NodeIndex,
    /// The ids of n1, n2 and so on, followed by the cluster id.
    pub ids: Vec<Value>,
}

impl Membership {
    /// Waits until all nodes are ready, and agree on the leader and on one voter for each name.
    pub async fn await_stable(ctx: &FaultContext<'_>) -> Result<Self> {
        eventually("the cluster to be healthy", async || {
            let (recorder, mut views) = (&ctx.target.recorder, Vec::new());
            let asked = recorder.now();
            for node in ctx.env.nodes() {
                views.push(Self::seen_by(ctx, node).await.with_context(|| format!("on {node}"))?);
            }
            let answered = recorder.now();
            recorder.history().quorum_times.extend((answered - asked < PROBE_SPAN_MAX).then_some(answered));
            views.into_iter().all_equal_value().ok().context("the nodes disagree")
        })
        .await
    }

    async fn seen_by(ctx: &FaultContext<'_>, node: NodeIndex) -> Result<Self> {
        let (http, nodes) = (ctx.http(node), ctx.env.nodes());
        http.get("/readyz").await?.ok()?;
        let cluster = http.cluster().await?;
        let members = cluster["members"].as_array().context("there are no members")?;
        let all_vote = members.len() == nodes.len() && members.iter().all(|member| member["voter"] == true);
        ensure!(all_vote, "the members are {}", cluster["members"]);
        let leader = nodes.into_iter().find(|node| cluster["leader"] == node.to_string());
        let ids = members.iter().chain([&cluster]).map(|one| one["id"].clone()).collect();
        Ok(Self { leader: leader.context("there is no leader")?, ids })
    }
}
