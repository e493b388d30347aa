//! Backup and restore. Both stream the file.

use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use client::types;
use futures::{StreamExt, stream};
use gateway::discard;
use http_body_util::BodyExt;
use serde::Deserialize;
use service::RestoreResult;
use utoipa::IntoParams;

use super::error::ApiError;
use super::extract::Call;

/// How long to wait for each chunk of a streamed request body.
#[derive(Clone, Copy)]
pub struct BodyTimeout(pub Duration);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BackupQuery {
    /// Back up this node's local state without a read barrier. This needs no quorum, and may be stale.
    #[serde(default)]
    stale: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RestoreQuery {
    #[serde(default)]
    dry_run: bool,
    /// The size of the file, for a dry run.
    #[serde(default)]
    bytes: u64,
}

/// Take a backup
#[utoipa::path(get, path = "/backup", params(BackupQuery), responses((status = OK, description = "The backup file, which ends with its checksum", content_type = "application/octet-stream")))]
pub async fn backup(call: Call<BackupQuery>) -> Result<impl IntoResponse, ApiError> {
    let file = call.services.backups.backup(&call.caller, call.parameters.stale).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "no-store")],
        Body::from_stream(file),
    ))
}

/// Restore a backup into a cluster that has no configs or history
///
/// A request body that is interrupted or stalls is treated as a truncated file.
#[utoipa::path(post, path = "/restore", params(RestoreQuery), request_body(content = String, content_type = "application/octet-stream"), responses((status = OK, description = "What was restored", body = types::Restored)))]
pub async fn restore(
    call: Call<RestoreQuery>,
    Extension(BodyTimeout(body_timeout)): Extension<BodyTimeout>,
    body: Body,
) -> Result<Json<types::Restored>, ApiError> {
    let mut body = scopeguard::guard(body, discard);
    if call.parameters.dry_run {
        call.services.backups.check_restore(&call.caller, call.parameters.bytes).await?;
        return Ok(Json(types::Restored { dry_run: true, ..Default::default() }));
    }
    let file = stream::unfold(&mut *body, move |body| async move {
        let frame = tokio::time::timeout(body_timeout, body.frame()).await.ok()??.ok()?;
        Some((frame.into_data().ok()?, body))
    });
    let RestoreResult { backup, revision } =
        call.services.backups.restore(&call.caller, file.boxed()).await?;
    Ok(Json(types::Restored { dry_run: false, backup: Some(backup), revision: Some(revision.0) }))
}
