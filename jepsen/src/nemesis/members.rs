//! An operator changes the members, and asks again for as long as the cluster refuses or is unsure.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Reply, eventually};

use super::{ActiveFault, names};
use crate::env::PEER_PORT;
use crate::operation::NodeIndex;

impl ActiveFault<'_> {
    pub(super) async fn transfer_leader(&mut self) -> Result<bool> {
        let order = [self.follower(), self.leader(), self.follower()];
        self.detail = format!("to {}", names(&order));
        for node in order {
            self.call_cluster_api("POST", "leader", node, "").await?;
            self.expect_writes().await;
        }
        Ok(true)
    }

    /// It goes on running, with its data and its clients.
    pub(super) async fn remove_member(&mut self) -> Result<bool> {
        let node = self.pick_one();
        self.remove_and_add(vec![node]).await
    }

    pub(super) async fn shrink_to_one(&mut self) -> Result<bool> {
        let leaving = self.pick(self.nodes.len() - 1);
        self.remove_and_add(leaving).await
    }

    pub(super) async fn replace_member(&mut self) -> Result<bool> {
        let node = self.pick_one();
        self.detail = node.to_string();
        self.ctx.kill(&[node]).await?;
        self.call_cluster_api("DELETE", "members", node, "").await?;
        self.expect_writes().await;
        fs::remove_dir_all(self.ctx.env.data_dir(node)?)?;
        self.ctx.start(&[node])?;
        self.add_voter(node).await?;
        self.expect_new_id(node).await
    }

    async fn remove_and_add(&mut self, nodes: Vec<NodeIndex>) -> Result<bool> {
        self.detail = names(&nodes);
        for &node in &nodes {
            self.call_cluster_api("DELETE", "members", node, "").await?;
        }
        self.expect_writes().await;
        self.hold(0.5, 3.0).await;
        for &node in &nodes {
            self.add_voter(node).await?;
        }
        Ok(true)
    }

    async fn add_voter(&self, node: NodeIndex) -> Result<()> {
        self.call_cluster_api("POST", "members", node, &format!("&address={node}:{PEER_PORT}")).await?;
        self.call_cluster_api("POST", "voters", node, "").await
    }

    async fn call_cluster_api(&self, method: &str, route: &str, node: NodeIndex, more: &str) -> Result<()> {
        let (path, mut servers) =
            (format!("/api/v1/cluster/{route}?name={node}{more}"), self.nodes.iter().cycle());
        eventually(&format!("{method} {path}"), async || {
            let server = self.ctx.http(*servers.next().expect("there are nodes"));
            let Reply { status, body, .. } = Reply::to(server.request(method, &path)).await?;
            // An earlier try of unknown outcome has removed it.
            ensure!(status == 200 || (status, method) == (404, "DELETE"), "HTTP {status}: {body}");
            Ok(())
        })
        .await
    }
}
