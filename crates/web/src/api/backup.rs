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

use super::call::Call;
use super::problem::Problem;

/// For each piece of a body that is streamed.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Backup {
    /// Take the copy of this node as it stands, which needs no quorum.
    #[serde(default)]
    stale: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Restore {
    #[serde(default)]
    dry_run: bool,
    /// The size of the file, for a dry run.
    #[serde(default)]
    bytes: u64,
}

/// Take a backup
#[utoipa::path(get, path = "/backup", params(Backup), responses((status = OK, description = "The file, whose end is its checksum", content_type = "application/octet-stream")))]
pub async fn backup(call: Call<Backup>) -> Result<impl IntoResponse, Problem> {
    let file = call.services.backups.backup(&call.caller, call.parameters.stale).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "no-store")],
        Body::from_stream(file),
    ))
}

/// Load a backup into a cluster that has no configs or history
///
/// A body that breaks off or stalls counts as a file that is cut short.
#[utoipa::path(post, path = "/restore", params(Restore), request_body(content = String, content_type = "application/octet-stream"), responses((status = OK, description = "What it has restored", body = types::Restored)))]
pub async fn restore(
    call: Call<Restore>,
    Extension(Patience(patience)): Extension<Patience>,
    body: Body,
) -> Result<Json<types::Restored>, Problem> {
    let mut body = scopeguard::guard(body, discard);
    if call.parameters.dry_run {
        call.services.backups.check_restore(&call.caller, call.parameters.bytes).await?;
        return Ok(Json(types::Restored { dry_run: true, ..Default::default() }));
    }
    let file = stream::unfold(&mut *body, move |body| async move {
        let frame = tokio::time::timeout(patience, body.frame()).await.ok()??.ok()?;
        Some((frame.into_data().ok()?, body))
    });
    let RestoreResult { backup: label, revision } =
        call.services.backups.restore(&call.caller, file.boxed()).await?;
    Ok(Json(types::Restored { dry_run: false, backup: Some(label), revision: Some(revision.0) }))
}
