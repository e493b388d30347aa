use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::Serialize;

use crate::domain::Caller;
use crate::doors::{ClientAddress, credentials};
use crate::service::{ClusterStatus, Service, ServiceError};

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

pub async fn status(
    State(service): State<Arc<Service>>,
    Extension(ClientAddress(address)): Extension<ClientAddress>,
    Query(parameters): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Result<Json<Cluster>, (StatusCode, String)> {
    let caller = Caller {
        address,
        labels: Arc::default(),
        tag: None,
        credentials: credentials(&headers, &parameters),
    };
    service.check_login(&caller).await.map_err(|error| match error {
        ServiceError::TooFast { .. } => (StatusCode::TOO_MANY_REQUESTS, format!("{error}\n")),
        _ => (StatusCode::FORBIDDEN, format!("{error}\n")),
    })?;
    let ClusterStatus { cluster, node, leader, members, revision } = service.cluster_status();
    let members = members.into_iter().map(|member| Member {
        name: member.name,
        id: member.id.to_string(),
        address: Some(member.address).filter(|address| !address.is_empty()),
        voter: member.voter,
    });
    Ok(Json(Cluster {
        id: cluster.map(|id| id.to_string()),
        node,
        leader,
        revision: revision.0,
        members: members.collect(),
    }))
}
