//! Serving stale reads during a loss of quorum.

use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use client::types;
use client::types::PROOF_HEADER;
use serde::Deserialize;
use service::StaleServing;
use utoipa::IntoParams;

use super::error::{ApiError, ApiResult};
use super::extract::Call;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StaleQuery {
    /// How long to serve stale reads, up to a day. 0 stops serving them.
    seconds: u32,
}

/// Let this node serve stale reads while it has no quorum
///
/// This call needs no quorum. The caller is authorized against this node's local copy of the accounts.
#[utoipa::path(
    post,
    path = "/cluster/serve-stale",
    params(StaleQuery, ("Raftconf-Proof" = Option<String>, Header, description = "A proof that the CLI derives from the cluster secret. It replaces a login")),
    responses((status = OK, description = "The setting is in effect", body = types::StaleServing)),
)]
pub async fn serve_stale(headers: HeaderMap, call: Call<StaleQuery>) -> ApiResult<types::StaleServing> {
    let proof = headers.get(PROOF_HEADER).map(hex::decode).transpose();
    let proof =
        proof.map_err(|_| ApiError::bad_request(format_args!("{PROOF_HEADER} must be hexadecimal")))?;
    let seconds = call.parameters.seconds;
    let StaleServing { node, has_quorum } = call
        .services
        .cluster
        .serve_stale(&call.caller, proof.as_deref(), Duration::from_secs(seconds.into()))
        .await?;
    Ok(Json(types::StaleServing { node, seconds, has_quorum }))
}
