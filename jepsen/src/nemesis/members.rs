//! Membership changes. Like an operator, the nemesis retries a change until the cluster confirms it.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Reply, eventually};
use promises::operation::NodeIndex;

use super::active_fault::{ActiveFault, names};
use super::rebuild;
use crate::env::PEER_PORT;

pub async fn transfer_leader(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let order = [fault.follower(), fault.leader(), fault.follower()];
    fault.detail = format!("to {}", names(&order));
    for node in order {
        request(fault, "POST", "leader", node, "").await?;
        fault.expect_writes().await;
    }
    Ok(true)
}

/// The removed node keeps running, with its data and its clients.
pub async fn remove_member(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    remove_and_add(fault, vec![node]).await
}

pub async fn shrink_to_one(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let leaving = fault.pick(fault.nodes.len() - 1);
    remove_and_add(fault, leaving).await
}

pub async fn replace_member(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    fault.detail = node.to_string();
    fault.ctx.kill(&[node]).await?;
    request(fault, "DELETE", "members", node, "").await?;
    fault.expect_writes().await;
    fs::remove_dir_all(fault.ctx.env.data_dir(node)?)?;
    fault.ctx.start(&[node])?;
    add_voter(fault, node).await?;
    rebuild::expect_new_id(fault, node).await
}

async fn remove_and_add(fault: &mut ActiveFault<'_>, nodes: Vec<NodeIndex>) -> Result<bool> {
    fault.detail = names(&nodes);
    for &node in &nodes {
        request(fault, "DELETE", "members", node, "").await?;
    }
    fault.expect_writes().await;
    fault.hold(0.5, 3.0).await;
    for &node in &nodes {
        add_voter(fault, node).await?;
    }
    Ok(true)
}

async fn add_voter(fault: &ActiveFault<'_>, node: NodeIndex) -> Result<()> {
    request(fault, "POST", "members", node, &format!("&address={node}:{PEER_PORT}")).await?;
    request(fault, "POST", "voters", node, "").await
}

async fn request(
    fault: &ActiveFault<'_>,
    method: &str,
    route: &str,
    node: NodeIndex,
    query: &str,
) -> Result<()> {
    let (path, mut servers) =
        (format!("/api/v1/cluster/{route}?name={node}{query}"), fault.nodes.iter().cycle());
    eventually(&format!("{method} {path}"), async || {
        let server = fault.ctx.http(*servers.next().expect("there are nodes"));
        let Reply { status, body, .. } = Reply::to(server.request(method, &path)).await?;
        // A 404 means that an earlier try of unknown outcome has removed the member.
        ensure!(status == 200 || (status, method) == (404, "DELETE"), "HTTP {status}: {body}");
        Ok(())
    })
    .await
}
