use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use client::types;
use client::types::PROOF_HEADER;
use serde::Deserialize;
use service::StaleServing;
use utoipa::IntoParams;

use super::Answer;
use super::call::Call;
use super::problem::Problem;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StaleQuery {
    /// For how long, up to a day. 0 ends it.
    seconds: u32,
}

/// Have this node serve its last copy while it has no quorum
///
/// It needs no quorum, and judges the caller by the last accounts that this node knows.
#[utoipa::path(
    post,
    path = "/cluster/serve-stale",
    params(StaleQuery, ("Raftconf-Proof" = Option<String>, Header, description = "What the command derives from the cluster secret, in place of a login")),
    responses((status = OK, description = "It is in force", body = types::StaleServing)),
)]
pub async fn serve_stale(headers: HeaderMap, call: Call<StaleQuery>) -> Answer<types::StaleServing> {
    let proof = headers.get(PROOF_HEADER).map(hex::decode).transpose();
    let proof =
        proof.map_err(|_| Problem::bad_request(format_args!("{PROOF_HEADER} must be hexadecimal")))?;
    let seconds = call.parameters.seconds;
    let StaleServing { node, has_quorum } = call
        .services
        .admin
        .serve_stale(&call.caller, proof.as_deref(), Duration::from_secs(seconds.into()))
        .await?;
    Ok(Json(types::StaleServing { node, seconds, has_quorum }))
}
