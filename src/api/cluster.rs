use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use crate::service::{ClusterStatus, Service};

#[derive(Serialize)]
pub struct Cluster {
    id: Option<String>,
    node: String,
    leader: Option<String>,
    revision: u64,
    members: Vec<Member>,
}

#[derive(Serialize)]
struct Member {
    name: String,
    id: String,
    address: Option<String>,
    voter: bool,
}

pub async fn status(State(service): State<Arc<Service>>) -> Json<Cluster> {
    let ClusterStatus { cluster, node, leader, members, revision } = service.cluster_status();
    let members = members.into_iter().map(|member| Member {
        name: member.name,
        id: member.id.to_string(),
        address: Some(member.address).filter(|address| !address.is_empty()),
        voter: member.voter,
    });
    Json(Cluster {
        id: cluster.map(|id| id.to_string()),
        node,
        leader,
        revision: revision.0,
        members: members.collect(),
    })
}
