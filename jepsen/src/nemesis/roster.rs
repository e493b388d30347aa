use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::eventually;
use itertools::Itertools;
use serde_json::Value;

use super::stage::Stage;
use crate::operation::NodeIndex;

/// Answers that are further apart say nothing of all nodes at once.
const ONE_MOMENT: Duration = Duration::from_millis(500);

/// Who is in a cluster that is whole.
#[derive(Debug, PartialEq, Eq)]
pub struct Roster {
    pub leader: NodeIndex,
    /// Of n1, n2 and so on, and then of the cluster.
    pub ids: Vec<Value>,
}

impl Roster {
    /// Waits until all nodes are ready, and agree on the leader and on one voter for each name.
    pub async fn settled(stage: &Stage<'_>) -> Result<Self> {
        eventually("the cluster to be whole", async || {
            let (recorder, mut views) = (&stage.target.recorder, Vec::new());
            let asked = recorder.now();
            for node in stage.bed.nodes() {
                views.push(Self::seen_by(stage, node).await.with_context(|| format!("on {node}"))?);
            }
            let answered = recorder.now();
            recorder.history().reunions.extend((answered - asked < ONE_MOMENT).then_some(answered));
            views.into_iter().all_equal_value().ok().context("the nodes disagree")
        })
        .await
    }

    async fn seen_by(stage: &Stage<'_>, node: NodeIndex) -> Result<Self> {
        let (http, nodes) = (stage.http(node), stage.bed.nodes());
        http.get("/readyz").await?.ok()?;
        let cluster = http.cluster().await?;
        let members = cluster["members"].as_array().context("there are no members")?;
        let all_vote = members.len() == nodes.len() && members.iter().all(|member| member["voter"] == true);
        ensure!(all_vote, "the members are {}", cluster["members"]);
        Ok(Self {
            leader: nodes
                .into_iter()
                .find(|node| cluster["leader"] == node.to_string())
                .context("no one leads")?,
            ids: members.iter().chain([&cluster]).map(|one| one["id"].clone()).collect(),
        })
    }
}
