//! An operator changes the members, and asks again for as long as the cluster refuses or is unsure.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Reply, eventually};

use super::{Turn, names};
use crate::bed::PEER_PORT;
use crate::operation::NodeIndex;

impl Turn<'_> {
    pub(super) async fn transfer_leader(&mut self) -> Result<bool> {
        let order = [self.follower(), self.leader(), self.follower()];
        self.detail = format!("to {}", names(&order));
        for node in order {
            self.operate("POST", "leader", node, "").await?;
            self.expect_writes().await;
        }
        Ok(true)
    }

    /// It goes on running, with its data and its clients.
    pub(super) async fn remove_member(&mut self) -> Result<bool> {
        let node = self.any();
        self.leave_and_return(vec![node]).await
    }

    pub(super) async fn shrink_to_one(&mut self) -> Result<bool> {
        let leaving = self.some(self.nodes.len() - 1);
        self.leave_and_return(leaving).await
    }

    pub(super) async fn replace_member(&mut self) -> Result<bool> {
        let node = self.any();
        self.detail = node.to_string();
        self.stage.kill(&[node]).await?;
        self.operate("DELETE", "members", node, "").await?;
        self.expect_writes().await;
        fs::remove_dir_all(self.stage.bed.data_dir(node)?)?;
        self.stage.start(&[node])?;
        self.take_in(node).await?;
        self.expect_new_id(node).await
    }

    async fn leave_and_return(&mut self, nodes: Vec<NodeIndex>) -> Result<bool> {
        self.detail = names(&nodes);
        for &node in &nodes {
            self.operate("DELETE", "members", node, "").await?;
        }
        self.expect_writes().await;
        self.hold(0.5, 3.0).await;
        for &node in &nodes {
            self.take_in(node).await?;
        }
        Ok(true)
    }

    async fn take_in(&self, node: NodeIndex) -> Result<()> {
        self.operate("POST", "members", node, &format!("&address={node}:{PEER_PORT}")).await?;
        self.operate("POST", "voters", node, "").await
    }

    async fn operate(&self, method: &str, route: &str, node: NodeIndex, more: &str) -> Result<()> {
        let (path, mut servers) =
            (format!("/api/v1/cluster/{route}?name={node}{more}"), self.nodes.iter().cycle());
        eventually(&format!("{method} {path}"), async || {
            let server = self.stage.http(*servers.next().expect("there are nodes"));
            let Reply { status, body, .. } = Reply::to(server.request(method, &path)).await?;
            // An earlier try of unknown outcome has removed it.
            ensure!(status == 200 || (status, method) == (404, "DELETE"), "HTTP {status}: {body}");
            Ok(())
        })
        .await
    }
}
